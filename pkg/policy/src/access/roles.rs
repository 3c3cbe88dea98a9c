//! The roles and bindings that give a ServiceAccount what one package needs.

use olm_api::{Key, StringMap, kind, labels};
use olm_render::{meta, object, permissions};
use serde_json::{Value, json};

use super::{Needs, needs::CLUSTER};

/// A label whose value is the package, by which the roles are found once they are no longer wanted.
const INSTALLS: &str = "olm.operatorframework.io/installs";
/// A label whose value is the ServiceAccount's namespace.
const INSTALLS_INTO: &str = "olm.operatorframework.io/installs-into";

/// Each package has roles of its own, so that those of a second package do not replace the first one's.
pub fn manifests(account: &Key, package: &str, needs: &Needs) -> Vec<Value> {
    let name = format!("olm-installer:{}:{}:{package}", account.namespace, account.name);
    let labels = StringMap::from([
        (INSTALLS.into(), labels::shortened(package)),
        (INSTALLS_INTO.into(), account.namespace.clone()),
    ]);
    let mut manifests = Vec::new();

    for (namespace, rules) in needs.rules() {
        let role_kind = if namespace == CLUSTER { kind::CLUSTER_ROLE } else { kind::ROLE };
        let metadata = meta(Key::new(namespace, &name), labels.clone());

        manifests.push(object(&role_kind, metadata.clone(), json!({"rules": rules})));
        manifests.push(permissions::binding(metadata, &role_kind, &name, std::slice::from_ref(account)));
    }
    manifests
}
