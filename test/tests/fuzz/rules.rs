//! Makes CEL rules from templates, in which each `$` stands for another expression.

use crate::mutate::{self, Random};

const LEAVES: &str = r"x ; x ; y ; properties ; properties[1].value ; properties[2].value ; x.value ; x.type ; true ; false ;
    null ; 0 ; -1 ; 9223372036854775807 ; -9223372036854775808 ; 18446744073709551615u ; 1e308 ; '' ; 'é' ; b'\xff' ;
    '1.2.3' ; '(a|n)*x' ; '(?i)\\pL{99}' ; '(n{99}){99}' ; [] ; {} ; int ; optional.none()";

const TEMPLATES: &str =
    "$ + $ ; $ + $ + $ + $ ; $ - $ ; $ * $ ; $ / $ ; $ % $ ; -$ ; !$ ; $ == $ ; $ < $ ; $ in $ ; $ && $ ;
    $ || $ ; ($ ? $ : $) ; ($) ; [$, $] ; [$, $, $, $] ; [?$] ; {$: $} ; {?$: $} ; T{a: $} ; $[$] ; $[?$] ; $.a ; $.?a ;
    has($.a) ; size($) ; string($) ; bytes($) ; int($) ; uint($) ; double($) ; type($) ; dyn($) ; $.contains($) ;
    $.startsWith($) ; $.matches($) ; semver_compare($, $) ; optional.of($) ; $.orValue($) ; $.optMap(x, $) ;
    $.exists(x, $) ; $.all(y, $) ; $.exists_one(x, $) ; $.map(x, $) ; $.map(y, $, $) ; $.filter(x, $) ;
    properties.exists(x, $) ; properties.map(y, $) ; [$].map(x, x + x + x + x + x + x)";

fn choose(random: &mut Random, choices: &'static str) -> &'static str {
    let choices: Vec<_> = choices.split(';').map(str::trim).collect();
    choices[random.below(choices.len())]
}

fn expression(random: &mut Random, depth: usize) -> String {
    if random.one_in(12) {
        return format!("[{}]", vec!["1"; random.count(8)].join(","));
    }
    if depth == 0 || random.one_in(6) {
        return choose(random, LEAVES).into();
    }

    let mut text = String::new();
    for character in choose(random, TEMPLATES).chars() {
        match character {
            '$' => text += &expression(random, depth - 1),
            other => text.push(other),
        }
    }
    text
}

pub fn rule(random: &mut Random) -> Vec<u8> {
    let depth = 1 + random.below(5);
    let text = format!("[{}].size() == 1", expression(random, depth)).into_bytes();

    if random.one_in(4) { mutate::bytes(random, text) } else { text }
}
