//! Volumes of Secrets that would never come, since OLM takes the place of whatever issued the project's certificates.

use olm_api::{Json, csv::StrategyDeployment};
use olm_render::deployment::WEBHOOK_CERTS;
use serde_json::Value;

use super::{Losses, Project, name, of_kind};

/// Takes out the volume at the path where OLM mounts its own certificate, unless the bundle ships its Secret.
pub(super) fn remove_webhook_volume(project: &Project, deployment: &mut StrategyDeployment) {
    let pod = deployment.spec.slot(&["template", "spec"]);

    let mut unneeded = Vec::new();
    for mount in pod.list("/containers").iter().flat_map(|container| container.list("/volumeMounts")) {
        let volume = pod.list("/volumes").iter().find(|volume| volume["name"] == mount["name"]);
        let is_shipped =
            volume.is_some_and(|volume| project.find("Secret", volume.text("/secret/secretName")).is_some());

        if is_webhook_mount(mount) && !is_shipped {
            unneeded.push(mount["name"].clone());
        }
    }

    // A volume that is also mounted at another path stays, and is judged by `check_volumes`.
    let mut still_mounted = Vec::new();
    for list in ["/containers", "/initContainers"] {
        for container in pod.each_mut(list) {
            if let Some(mounts) = container.get_mut("volumeMounts") {
                mounts.items().retain(|mount| !(is_webhook_mount(mount) && unneeded.contains(&mount["name"])));
                still_mounted.extend(mounts.list("").iter().map(|mount| mount["name"].clone()));
            }
        }
    }

    if let Some(volumes) = pod.get_mut("volumes") {
        volumes.items().retain(|volume| !unneeded.contains(&volume["name"]) || still_mounted.contains(&volume["name"]));
    }
}

fn is_webhook_mount(mount: &Value) -> bool {
    mount.text("/mountPath").trim_end_matches('/') == WEBHOOK_CERTS
}

/// A pod does not start while the Secret of one of its volumes is missing.
pub(super) fn check_volumes(project: &Project, deployment: &StrategyDeployment, losses: &mut Losses) {
    for volume in deployment.spec.list("/template/spec/volumes") {
        let secret = volume.text("/secret/secretName");
        if secret.is_empty() || volume["secret"]["optional"] == true || project.find("Secret", secret).is_some() {
            continue;
        }

        let mut certificates = of_kind(project.objects, "Certificate");
        if let Some(certificate) = certificates.find(|certificate| certificate.text("/spec/secretName") == secret) {
            let cause = format!(
                "Deployment {} mounts the Secret of Certificate {}, which a bundle cannot hold",
                deployment.name,
                name(certificate)
            );
            losses.refuse(cause, &format!("remove the volume; OLM mounts a webhook's certificate at {WEBHOOK_CERTS}"));
        }
    }
}
