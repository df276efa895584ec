//! Snapshots of a plan before and after each rule. After changing a rule, run the tests with
//! `INSTA_UPDATE=always` and read what has changed in `snapshots`.

use std::fmt::Write;
use std::path::Path;

use mapjoin_formats::TableSpec;
use mapjoin_plan::LogicalPlan;
use mapjoin_plan::rules::{Placement, RULES};
use mapjoin_sql::Context;

/// A column's name, and how many values it has.
type Column = (&'static str, usize);

/// Each table's name, rows and columns.
const TABLES: [(&str, usize, &[Column]); 5] = [
    (
        "sales",
        20_000,
        &[("item", 2000), ("store", 100), ("n", 10)],
    ),
    (
        "items",
        2000,
        &[("id", 2000), ("size", 10), ("low", 50), ("high", 50)],
    ),
    ("stores", 100, &[("id", 100), ("region", 5)]),
    ("regions", 5, &[("id", 5), ("name", 5)]),
    ("buyers", 120_000, &[("id", 120_000), ("age", 80)]),
];

/// Writes the tables that the query names.
fn write_tables(folder: &Path, query: &str) -> Vec<(String, TableSpec)> {
    let write_table = |(name, rows, columns): (&str, usize, &[(&str, usize)])| {
        let names: Vec<&str> = columns.iter().map(|(name, _)| *name).collect();
        let mut text = names.join(",") + "\n";
        for row in 0..rows {
            let cells: Vec<String> = columns
                .iter()
                .map(|(_, values)| format!("{:04}", row * 7 % values))
                .collect();
            writeln!(text, "{}", cells.join(",")).unwrap();
        }
        let path = folder.join(format!("{name}.csv"));
        std::fs::write(&path, text).unwrap();
        (name.to_owned(), path.to_str().unwrap().parse().unwrap())
    };
    let named = TABLES.into_iter().filter(|(name, ..)| query.contains(name));
    named.map(write_table).collect()
}

/// The plan as the rule first gets it, and as it leaves it.
fn before_and_after(rule: &str, query: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let show = |mut plan: LogicalPlan| {
        let position = RULES.iter().position(|known| known.name == rule).unwrap();
        for earlier in &RULES[..position] {
            (earlier.apply)(&mut plan, Placement::OneProcess)?;
        }
        let before = plan.to_string();
        (RULES[position].apply)(&mut plan, Placement::OneProcess)?;
        let after = plan.to_string();
        let after = if after == before {
            "unchanged\n"
        } else {
            &after
        };
        Ok(format!("{query}\n\n-- before\n{before}\n-- after\n{after}"))
    };
    mapjoin_sql::bind(
        query,
        &write_tables(folder.path(), query),
        &Context::default(),
        show,
    )
    .unwrap()
}

macro_rules! snapshots {
    ($($rule:ident { $($case:ident: $query:literal,)* })*) => {$(
        mod $rule {$(
            #[test]
            fn $case() {
                let plans = super::before_and_after(stringify!($rule), $query);
                insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(plans) });
            }
        )*}
    )*};
}

snapshots! {
    factor_or {
        common_key: "SELECT n FROM sales, items WHERE (item = id AND n > 5) OR (item = id AND size > 5)",
        guarded_term_stays: "SELECT n FROM sales WHERE (n <> 'NA' AND n > 5) OR (store = 1 AND n > 5)",
    }
    decorrelate_subqueries {
        exists: "SELECT id FROM stores WHERE EXISTS (SELECT 1 FROM sales WHERE store = id AND n > 5)",
        empty_count: "SELECT (SELECT count(*) + 1 FROM sales WHERE store = id HAVING sum(n) > 0) FROM stores",
        inequality: "SELECT (SELECT sum(n) FROM sales WHERE store < id) FROM stores",
        limit_for_each_row: "SELECT n FROM stores, LATERAL (SELECT n FROM sales WHERE store = id ORDER BY n LIMIT 2)",
        first_row: "SELECT (SELECT item FROM sales WHERE store = id ORDER BY n DESC LIMIT 1) FROM stores",
    }
    keep_top_rows {
        top_three: "SELECT item FROM sales QUALIFY rank() OVER (PARTITION BY store ORDER BY n DESC) < 4",
        other_call_needs_all_rows: "SELECT sum(n) OVER w FROM sales WINDOW w AS (ORDER BY n) QUALIFY rank() OVER w = 1",
    }
    inline_shared_queries {
        used_once: "WITH t AS (SELECT store, sum(n) AS n FROM sales GROUP BY 1) SELECT n FROM t",
        plain_scan_used_twice: "WITH t AS (SELECT id FROM stores) SELECT a.id FROM t a, t b",
        groups_used_twice: "WITH t AS (SELECT store, sum(n) AS n FROM sales GROUP BY 1) SELECT a.n FROM t a, t b",
    }
    filter_shared_queries {
        either_reader: "WITH t AS (SELECT store, sum(n) AS n FROM sales GROUP BY 1) \
            SELECT a.n - b.n FROM t a, t b WHERE a.store = 'a' AND b.store = 'b'",
        one_reader_needs_all: "WITH t AS (SELECT store, sum(n) AS n FROM sales GROUP BY 1) \
            SELECT a.n - b.n FROM t a, t b WHERE a.store = 'a'",
    }
    push_down_predicates {
        groups_and_union: "SELECT * FROM (SELECT id, count(*) AS n FROM \
            (SELECT id FROM stores UNION ALL SELECT id FROM items) GROUP BY id) WHERE id = 'a' AND n > 1",
        left_join: "SELECT n FROM sales LEFT JOIN stores ON store = id AND region = 1 AND n = 2 \
            WHERE item = 3 AND id IS NULL",
        only_partition_keys_pass_a_window: "SELECT * FROM (SELECT store, n, rank() OVER \
            (PARTITION BY store ORDER BY n) FROM sales) WHERE store = 'a' AND n = 'b'",
        limit_stops_it: "SELECT * FROM (SELECT n FROM sales LIMIT 9) WHERE n = 1",
    }
    mark_join_to_semi_join {
        not_exists: "SELECT id FROM stores WHERE NOT EXISTS (SELECT 1 FROM sales WHERE store = id)",
        not_in_needs_its_nulls: "SELECT id FROM stores WHERE id NOT IN (SELECT store FROM sales)",
    }
    push_down_subquery_joins {
        onto_a_lookup: "SELECT n FROM sales JOIN stores ON store = id WHERE region IN (SELECT id FROM regions)",
        large_one_stays: "SELECT n FROM sales JOIN stores ON store = id WHERE item IN (SELECT item FROM sales)",
    }
    split_or_by_table {
        lookup_only: "SELECT n FROM sales JOIN items ON item = id WHERE (size = 1 AND n > 9) OR (size = 2 AND n > 5)",
    }
    infer_predicates {
        both_ways: "SELECT n FROM sales JOIN items ON item = id WHERE item > 5 AND id < 900",
        not_into_the_kept_side: "SELECT n FROM sales LEFT JOIN items ON item = id AND id < 900",
    }
    prune_columns {
        unread_aggregate: "SELECT store FROM (SELECT store, sum(n), max(item) FROM sales GROUP BY 1)",
    }
    order_joins {
        snowflake: "SELECT n FROM regions r, items i, sales, stores s \
            WHERE item = i.id AND store = s.id AND region = r.id AND name = 'north'",
        hint: "SELECT /*+ MAPJOIN(sales) */ n FROM sales JOIN stores ON store = id",
    }
    choose_build_side {
        left_join: "SELECT n FROM stores LEFT JOIN sales ON store = id",
        semi_join: "SELECT id FROM stores WHERE id IN (SELECT store FROM sales)",
    }
    extract_join_keys {
        key_range_and_rest: "SELECT n FROM sales JOIN items ON store = size AND n >= low AND n < high AND item <> id",
    }
    inner_join_to_semi_join {
        distinct_stream_columns: "SELECT DISTINCT item FROM sales JOIN items ON n = size",
        counted_matches_stay: "SELECT item, count(*) FROM sales JOIN items ON n = size GROUP BY 1",
    }
    reduce_large_lookups {
        by_an_earlier_lookup: "SELECT /*+ MAPJOIN(items, buyers) */ n, age FROM sales \
            JOIN items ON n = size LEFT JOIN buyers ON items.id = buyers.id WHERE low = '0007'",
    }
    add_runtime_filters {
        into_groups: "SELECT n FROM sales s JOIN items ON item = id \
            WHERE size = 1 AND n < (SELECT avg(n) FROM sales WHERE item = id)",
        unselective_lookup: "SELECT n FROM sales s JOIN items ON item = id \
            WHERE n < (SELECT avg(n) FROM sales WHERE item = id)",
    }
}
