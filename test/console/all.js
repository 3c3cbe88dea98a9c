// The suites run in one process, so that they share a control plane. Run them with hack/console-test.sh.
import './suites/hub.js';
import './suites/install.js';
import './suites/installed.js';
import './suites/extensions.js';
import './suites/holds.js';
import './suites/charts.js';
import './suites/instances.js';
import './suites/drafts.js';
import './suites/conflicts.js';
import './suites/catalogs.js';
import './suites/security.js';
import './suites/text.js';
import './suites/journeys.js';
