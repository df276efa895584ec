//! The table in `docs/functions.md` lists what the registries hold.

use std::collections::BTreeSet;

use crate::support::ROOT;

const HEAD: &str = "| Kind | Names |\n| --- | --- |\n";

fn row(kind: &str, names: BTreeSet<&str>) -> String {
    let (initial, rest) = kind.split_at(1);
    let names: Vec<String> = names.iter().map(|name| format!("`{name}`")).collect();
    format!(
        "| {}{rest} | {} |\n",
        initial.to_uppercase(),
        names.join(", ")
    )
}

#[test]
fn the_page_lists_every_name() {
    let mut rows = row("aggregates", mapjoin_exec::aggregates::names().collect());
    rows += &row(
        "windows",
        mapjoin_sql::window_function_names()
            .flatten()
            .copied()
            .collect(),
    );
    rows += &row(
        "generators",
        mapjoin_sql::GENERATORS.iter().copied().collect(),
    );
    for (family, names) in mapjoin_exec::functions::names_by_family() {
        rows += &row(&family.replace('_', " "), names);
    }
    let path = format!("{ROOT}/docs/functions.md");
    let page = std::fs::read_to_string(&path).unwrap().replace('\r', "");
    let (before, rest) = page.split_once(HEAD).unwrap();
    let (listed, after) = rest.split_once("\n\n").unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, format!("{before}{HEAD}{rows}\n{after}")).unwrap();
    }
    assert_eq!(
        listed,
        rows.trim_end(),
        "rewrite it with UPDATE_DOCS=1 cargo test --test suite function_list"
    );
}
