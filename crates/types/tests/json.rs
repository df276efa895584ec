//! The JSON scanner accepts what `serde_json` does, and finds the same parts.

use std::collections::HashMap;

use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::json::{self, Flow};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::value::RawValue;

const SPACE: &str = "( |\t|\r\n|||||)";
const STRING: &str = r#""([a-c ,:{\]京]{0,20}|\\["\\/bnt]|\\u00e9|\\ud83d\\ude00){0,3}""#;
const BARE: &str = r"true|false|null|-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,10})?([eE][+-]?[0-9])?";

fn value() -> impl Strategy<Value = String> {
    prop_oneof![STRING, BARE].prop_recursive(4, 24, 4, |inner| {
        let spaced = (SPACE, inner, SPACE).prop_map(|(a, value, b)| format!("{a}{value}{b}"));
        let member = (SPACE, STRING, SPACE, spaced.clone())
            .prop_map(|(a, key, b, value)| format!("{a}{key}{b}:{value}"));
        prop_oneof![
            prop::collection::vec(spaced, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
            prop::collection::vec(member, 0..4).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

/// JSON, in which a few characters may be changed, added or taken out.
fn text() -> impl Strategy<Value = String> {
    let edit = (
        any::<usize>(),
        0..2usize,
        r#"[\[\]{}",:\\0-9eEu.+\- \x00\x0c\x1f/é]?"#,
    );
    (value(), prop::collection::vec(edit, 0..3)).prop_map(|(text, edits)| {
        let mut chars: Vec<char> = text.chars().collect();
        for (at, removed, added) in edits {
            let at = at % (chars.len() + 1);
            chars.splice(at..chars.len().min(at + removed), added.chars());
        }
        chars.into_iter().collect()
    })
}

fn check(text: &str, padding: &str) {
    let padded = format!("{text}{}", padding.repeat(32));
    let cell = Cell::new(padded.as_bytes(), text.len());
    let raw = serde_json::from_str::<&RawValue>(text).ok();
    assert_eq!(
        json::is_value(cell),
        raw.is_some_and(|raw| raw.get() == text)
    );

    let mut elements = Vec::new();
    let is_array = json::scan_array(cell, |element| {
        elements.push(element.text().unwrap());
        Flow::Continue
    });
    let expected = serde_json::from_str::<Vec<&RawValue>>(text).ok();
    let expected = expected.map(|all| all.into_iter().map(RawValue::get).collect());
    assert_eq!(is_array.then_some(elements), expected);

    let scratch = Bump::new();
    let mut members = Vec::new();
    let is_object = json::scan_object(cell, |key, value| {
        let key = json::unescape(key, &scratch).ok();
        members.push(key.map(|key| (key.to_string(), value.text().unwrap())));
        Flow::Continue
    });
    let members: Option<HashMap<_, _>> = members.into_iter().collect();
    let expected = serde_json::from_str::<HashMap<String, &RawValue>>(text).ok();
    let expected = expected.map(|all| all.into_iter().map(|(k, v)| (k, v.get())).collect());
    assert_eq!(members.filter(|_| is_object), expected);
}

proptest! {
    #![proptest_config(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    /// What follows the text must not be taken for a part of it.
    #[test]
    fn the_scanner_agrees_with_serde(text in text(), padding in r#"["1}\]ae ]"#) {
        check(&text, &padding);
    }

    #[test]
    fn strings_are_written_as_serde_writes_them(text in r#"[a"\\\n\x01\x7f京]{0,2}a{0,40}["京]?"#) {
        let scratch = Bump::new();
        let mut written = Buffer::default();
        json::write_string(Cell::copied(text.as_bytes(), &scratch), &mut written);
        assert_eq!(written.cell().to_string(), serde_json::to_string(&text).unwrap());
        assert_eq!(json::unescape(written.cell(), &scratch).unwrap().to_string(), text);
    }
}

#[test]
fn brackets_pair_up_at_any_depth() {
    for depth in [21, 22, 43, 64, 100_000] {
        let open = "[[{\"a\":".repeat(depth);
        check(&format!("{open}1{}", "}]]".repeat(depth)), " ");
        check(&format!("{open}1{}]]]", "}]]".repeat(depth - 1)), " ");
    }
}
