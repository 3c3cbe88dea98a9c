//! Draws upgrade graphs in Mermaid's language.
//!
//! Names appear only in labels. Ids are made of positions: `p0c1b2` is bundle 2 of channel 1 of package 0.

use olm_catalog::{Catalog, Channel, Entry, Package, Precedence, Version};

struct Node<'a> {
    entry: &'a Entry,
    version: &'a Version,
}

/// `oldest_bundle` names a bundle; lower versions of its package are left out.
pub fn mermaid(catalog: &Catalog, only_package: Option<&str>, oldest_bundle: Option<&str>) -> String {
    let packages = catalog.packages.values().filter(|package| only_package.is_none_or(|name| name == package.name));
    let mut lines = vec!["graph LR".to_owned()];

    for (package_index, package) in packages.enumerate() {
        let oldest_version = oldest_bundle.and_then(|name| package.bundle(name)).map(|bundle| &bundle.version);
        lines.push(format!("  subgraph p{package_index}[\"{}\"]", escape(&package.name)));

        for (channel_index, channel) in package.channels.iter().enumerate() {
            let channel_id = format!("p{package_index}c{channel_index}");
            lines.push(format!("    subgraph {channel_id}[\"{}\"]", escape(&channel.name)));
            lines.extend(draw(&channel_id, &nodes(package, channel, oldest_version)));
            lines.push("    end".into());
        }
        lines.push("  end".into());
    }
    lines.join("\n") + "\n"
}

/// The bundles to show, the lowest version first.
fn nodes<'a>(package: &'a Package, channel: &'a Channel, oldest: Option<&Version>) -> Vec<Node<'a>> {
    let mut nodes = Vec::new();
    for entry in &channel.entries {
        if let Some(bundle) = package.bundle(&entry.name)
            && oldest.is_none_or(|oldest| bundle.version >= *oldest)
        {
            nodes.push(Node { entry, version: &bundle.version });
        }
    }

    nodes.sort_by_cached_key(|node| Precedence::of(&node.entry.name, node.version));
    nodes
}

/// A line for each node, followed by those for the edges that lead to it.
fn draw(channel_id: &str, nodes: &[Node]) -> Vec<String> {
    let mut lines = Vec::new();
    for (to, newer) in nodes.iter().enumerate() {
        lines.push(format!("      {channel_id}b{to}[\"{}\"]", escape(&newer.entry.name)));

        for (from, older) in nodes.iter().enumerate() {
            if newer.entry.upgrades(&older.entry.name, Some(older.version)) {
                let label = escape(&edge_label(newer.entry, &older.entry.name));
                lines.push(format!("      {channel_id}b{from} -- \"{label}\" --> {channel_id}b{to}"));
            }
        }
    }
    lines
}

fn edge_label(newer: &Entry, older: &str) -> String {
    if newer.replaces == older {
        "replace".into()
    } else if newer.replaces_or_skips(older) {
        "skip".into()
    } else {
        format!("skipRange({})", newer.skip_range)
    }
}

/// Makes text that cannot end its label.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_alphanumeric() || " .-_+()=".contains(character) {
            escaped.push(character);
        } else {
            escaped.push_str(&format!("#{};", u32::from(character)));
        }
    }
    escaped
}
