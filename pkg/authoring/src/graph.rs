//! Upgrade graphs, as Mermaid.

use olm_catalog::Catalog;

/// Text that cannot end its label.
fn label(text: &str) -> String {
    text.chars()
        .map(
            |c| {
                if c.is_alphanumeric() || " .-_+()=".contains(c) {
                    c.to_string()
                } else {
                    format!("#{};", u32::from(c))
                }
            },
        )
        .collect()
}

/// `oldest` names a bundle; lower versions of its package are left out.
pub fn mermaid(catalog: &Catalog, only: Option<&str>, oldest: Option<&str>) -> String {
    let mut lines = vec!["graph LR".to_owned()];
    for (p, package) in catalog.packages.values().filter(|it| only.is_none_or(|name| name == it.name)).enumerate() {
        let floor = oldest.and_then(|name| package.bundle(name)).map(|it| &it.version);
        lines.push(format!("  subgraph p{p}[\"{}\"]", label(&package.name)));
        for (c, channel) in package.channels.iter().enumerate() {
            lines.push(format!("    subgraph p{p}c{c}[\"{}\"]", label(&channel.name)));
            let mut nodes: Vec<_> =
                channel.entries.iter().filter_map(|it| Some((&package.bundle(&it.name)?.version, it))).collect();
            nodes.retain(|(version, _)| floor.is_none_or(|floor| *version >= floor));
            nodes.sort_by_key(|(version, _)| *version);
            for (to, (_, entry)) in nodes.iter().enumerate() {
                lines.push(format!("      p{p}c{c}b{to}[\"{}\"]", label(&entry.name)));
                for (from, (_, old)) in
                    nodes.iter().enumerate().filter(|(_, (version, old))| entry.upgrades(&old.name, Some(version)))
                {
                    let how = match entry {
                        _ if entry.replaces == old.name => "replace".into(),
                        _ if entry.replaces_or_skips(&old.name) => "skip".into(),
                        _ => format!("skipRange({})", entry.skip_range),
                    };
                    lines.push(format!("      p{p}c{c}b{from} -- \"{}\" --> p{p}c{c}b{to}", label(&how)));
                }
            }
            lines.push("    end".into());
        }
        lines.push("  end".into());
    }
    lines.join("\n") + "\n"
}
