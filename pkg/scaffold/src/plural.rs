//! English plurals as kubebuilder forms them, for the endings that kinds have.

/// Each ending of a singular, and what it becomes. The first that fits is used.
const ENDINGS: [(&str, &str); 32] = [
    ("person", "people"),
    ("child", "children"),
    ("index", "indices"),
    ("matrix", "matrices"),
    ("vertex", "vertices"),
    ("datum", "data"),
    ("data", "data"),
    ("info", "infoes"),
    ("series", "series"),
    ("species", "species"),
    ("sheep", "sheep"),
    ("quiz", "quizzes"),
    ("photo", "photos"),
    ("piano", "pianos"),
    ("ay", "ays"),
    ("ey", "eys"),
    ("oy", "oys"),
    ("uy", "uys"),
    ("y", "ies"),
    ("io", "ios"),
    ("oo", "oos"),
    ("eo", "eos"),
    ("o", "oes"),
    ("sis", "ses"),
    ("ss", "sses"),
    ("us", "uses"),
    ("alias", "aliases"),
    ("s", "s"),
    ("x", "xes"),
    ("ch", "ches"),
    ("sh", "shes"),
    ("lf", "lves"),
];

/// The plural of a kind, in lower case.
pub(crate) fn of(kind: &str) -> String {
    let singular = kind.to_lowercase();

    for (singular_ending, plural_ending) in ENDINGS {
        if let Some(stem) = singular.strip_suffix(singular_ending) {
            return format!("{stem}{plural_ending}");
        }
    }
    format!("{singular}s")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ending_decides() {
        let cases = [
            ("Demo", "demoes"),
            ("Policy", "policies"),
            ("Gateway", "gateways"),
            ("Ingress", "ingresses"),
            ("Box", "boxes"),
            ("Memcached", "memcacheds"),
        ];
        for (kind, plural) in cases {
            assert_eq!(super::of(kind), plural);
        }
    }
}
