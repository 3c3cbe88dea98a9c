//! Says in words how an installed operator is doing, and why it is not upgrading.

use olm_client::installed::Installed;

use crate::ui;

pub fn headline(install: &Installed) -> String {
    let state = if install.is_ready() { "running" } else { "not ready" };
    ui::line(format!("{} is {state}", install.title()))
}

/// The headline, then an indented line each for the cause, the hint and the upgrade.
pub fn in_full(install: &Installed) -> String {
    let upgrade = upgrade_outlook(install);
    let mut text = headline(install);

    for (label, detail) in [("Cause", &install.cause), ("Hint", &install.hint), ("Upgrade", &upgrade)] {
        if let Some(detail) = detail {
            text += &format!("\n  {label}: {}", ui::line(detail));
        }
    }
    text
}

fn upgrade_outlook(install: &Installed) -> Option<String> {
    if let Some(pending) = &install.pending {
        let csvs = pending.csvs.join(", ");
        return Some(format!("{csvs} awaits approval; run `kubectl olm approve {}`", install.package));
    }
    if let Some(held) = &install.held {
        return Some(held.clone());
    }
    if !install.is_ready() {
        return None;
    }

    let outlook = if install.extension.is_some() {
        "it follows its ClusterCatalogs, within its pin".into()
    } else if install.subscription.is_none() {
        "it has no Subscription, so nothing upgrades it".into()
    } else if let Some(newer) = &install.available {
        format!(
            "the channel has {newer}, but no upgrade edge from here that the other operators of the namespace allow"
        )
    } else {
        "it is the newest version that it may have".into()
    };
    Some(outlook)
}
