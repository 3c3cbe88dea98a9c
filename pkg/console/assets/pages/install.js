// The choices of an install, beside a preview of what they would do.
/** @import { Page, Transaction } from '../lib/types.js' */
import { api, ownNamespace } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { titleOf } from '../lib/operator.js';
import { href, packageRef, pick, remember } from '../lib/route.js';
import { deprecationNotices } from '../ui/package-parts.js';
import { previewPanel } from '../ui/preview-panel.js';
import { card, muted, pageHeader, tileAvatar } from '../ui/widgets.js';
import { chartInstall } from './install-chart.js';
import { installForm, readChoices, toRequest } from './install-form.js';
import { installOutlook } from './install-outlook.js';

/** @type {Page} */
export default async function install(params, signal) {
  const choices = readChoices(params);
  const wanted = pick(params, 'name', 'catalog', 'catalogNamespace');
  let pkg = await api.package(wanted, choices.channel);
  const back = href('package', { ...packageRef(pkg.tile), channel: choices.channel });

  const title = titleOf(pkg.tile);
  const header = pageHeader({
    trail: [
      ['Hub', href('hub')],
      [title, back],
    ],
    picture: tileAvatar(pkg.tile),
    title: `Install ${title}`,
    subtitle: 'Nothing changes on the cluster until you press Install.',
  });

  // Only a ClusterCatalog can offer a chart.
  const { name, catalog, catalogNamespace } = pkg.tile;
  const source = { package: name, catalog, catalogNamespace, channel: pkg.channel };
  const chart = pkg.tile.api === 'v1' && (await api.describeChart(source));
  if (chart) return [header, await chartInstall(signal, { source, chart, pkg, params, back })];

  const form = installForm(pkg, choices, await ownNamespace(), () => {
    remember(choices);
    panel.changed();
  });
  const panel = previewPanel(signal, { verb: 'Install', back, load });

  /** @param {() => boolean} isOutdated */
  async function load(isOutdated) {
    if (choices.channel && choices.channel !== pkg.channel) {
      const loaded = await api.package(wanted, choices.channel);
      if (isOutdated()) return { view: null };
      form.setPackage((pkg = loaded));
      remember(choices);
    }

    const request = toRequest(pkg, choices);
    if (typeof request === 'string') return { view: muted(request) };
    return installOutlook(signal, request, { notices });
  }

  /** @param {Transaction} transaction */
  function notices({ packages }) {
    return deprecationNotices(pkg, packages.find((planned) => planned.package === name)?.version ?? '');
  }

  return [header, h('div', { class: 'columns narrow-first' }, card('Options', form.node), panel.node)];
}
