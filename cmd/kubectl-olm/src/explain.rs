//! Says in words how an installed operator is doing, and why it is not upgrading.

use olm_client::{
    installed::{Installed, Status},
    upgrade::describe_rules,
};

use crate::ui;

pub fn headline(install: &Installed) -> String {
    let title = install.title();

    ui::line(match install.status {
        Status::Removing => format!("{title} is being removed"),
        Status::Blocked if install.runs => format!("{title} runs, but is blocked"),
        Status::Failing if install.runs => format!("{title} runs, but its upgrade is failing"),
        status => format!("{title} is {}", status.as_str().to_lowercase()),
    })
}

/// The headline, then an indented line for each thing that there is to add.
pub fn in_full(install: &Installed) -> String {
    let details =
        [("Now", &install.activity), ("Cause", &install.cause), ("Hint", &install.hint), ("Upgrade", &install.outlook)];
    let mut text = headline(install);

    for (label, detail) in details {
        if let Some(detail) = detail {
            text += &format!("\n  {label}: {}", ui::line(detail));
        }
    }

    if let Some(verification) = &install.verification {
        text += &format!("\n  Signature: {}", ui::line(verification.to_string()));
    }

    let mut rules = describe_rules(&install.upgrades);
    if install.suspended {
        rules.insert(0, "upgrades are suspended".into());
    }
    if !rules.is_empty() {
        text += &format!("\n  Rules: {}", ui::line(rules.join("; ")));
    }

    if let Some(redirect) = &install.redirect {
        text += &format!("\n  Redirected: {}. `kubectl olm dev --restore` undoes that.", ui::line(redirect));
    }
    text
}
