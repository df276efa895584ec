//! Each piece of advice on values, keys, queries and options is followed, and leads to the right
//! answer.
#![cfg(unix)]

use crate::support::{Folder, Outcome};

fn orders() -> Folder {
    Folder::with(&[
        ("o.csv", "id,day,n\n1,2016-01-05,4\n2,2016-03-01,5\n"),
        ("b.csv", "id,name\n1,ash\n2,elm\n"),
        ("c.csv", "id,name\n1,red\n2,tan\n"),
        ("twice.csv", "id,since,until,name\n1,1,9,ash\n1,1,8,elm\n"),
        ("same.csv", "x,x\n1,2\n"),
    ])
}

/// The query fails with this advice. Each of the `mended` ones then gives `expected`.
#[track_caller]
fn follow_in_sql(folder: &Folder, query: &str, advice: &str, mended: &[&str], expected: &str) {
    let outcome = folder.sql(query);
    assert!(matches!(outcome.code, Some(1 | 2)), "{query}: {outcome:?}");
    outcome.says(&[advice]);
    for query in mended {
        folder.sql(query).prints(expected);
    }
}

/// Likewise for lines of a shell script.
#[track_caller]
fn follow(folder: &Folder, command: &str, advice: &str, mended: &[&str], expected: &str) {
    let outcome = folder.shell(command);
    assert!(
        matches!(outcome.code, Some(1 | 2)),
        "{command}: {outcome:?}"
    );
    outcome.says(&[advice]);
    for command in mended {
        folder.shell(command).prints(expected);
    }
}

/// What the message says between two phrases.
#[track_caller]
fn between<'a>(outcome: &'a Outcome, before: &str, after: &str) -> &'a str {
    let rest = outcome
        .err
        .split_once(before)
        .unwrap_or_else(|| panic!("no {before:?} in {}", outcome.err))
        .1;
    rest.split(after).next().unwrap()
}

fn column(cells: &[&str]) -> Folder {
    Folder::with(&[(
        "t",
        &format!(
            "k;v\n{}",
            cells
                .iter()
                .map(|cell| format!("1;{cell}\n"))
                .collect::<String>()
        ),
    )])
}

#[test]
fn the_suggested_cleaning_keeps_signs_and_decimal_marks() {
    for (cells, options, total) in [
        (&["(12.50)", "100.00", "−0.25"][..], "", "87.25"),
        (&["$1,234.50", "($34.50)", "−$200"], "", "1000.00"),
        (&["¥1,000", "-¥1"], "::decimal=point", "999"),
        (&["1.234,50 €", "(34,50 €)"], "", "1200.00"),
        (&["1.000 €", "−0,5 €"], "::decimal=comma", "999.5"),
        (&["12.50-", "100"], "", "87.50"),
        (&["5%", "-2%"], "", "3"),
    ] {
        let folder = column(cells);
        let refused = folder.sql(&format!("SELECT sum(v) FROM 't{options}'"));
        let cleaned =
            between(refused.fails(1, &["line 2, column v"]), "as in ", "\n").replace("COLUMN", "v");
        folder
            .sql(&format!("SELECT sum({cleaned}) FROM 't{options}'"))
            .prints(&format!("{total}\n"));
    }
}

#[test]
fn advice_on_numbers() {
    let sum = |options: &str| format!("SELECT sum(v) FROM 't{options}'");
    let folder = column(&["1,234", "2"]);
    follow_in_sql(
        &folder,
        &sum(""),
        "add ::decimal=comma",
        &[&sum("::decimal=comma")],
        "3.234\n",
    );
    follow_in_sql(
        &folder,
        &sum(""),
        "or ::decimal=point",
        &[&sum("::decimal=point")],
        "1236\n",
    );
    follow_in_sql(
        &column(&["4,5"]),
        &sum("::decimal=point"),
        "::decimal=comma",
        &[&sum("::decimal=comma")],
        "4.5\n",
    );
    follow_in_sql(
        &column(&["4.5"]),
        &sum("::decimal=comma"),
        "::decimal=point",
        &[&sum("::decimal=point")],
        "4.5\n",
    );

    let folder = column(&["9", "NA", "10"]);
    let lenient = "SELECT sum(TRY_CAST(v AS INT)) FROM t";
    follow_in_sql(
        &folder,
        &sum(""),
        "add ::null=TEXT",
        &[&sum("::null=NA"), lenient],
        "19\n",
    );
    follow_in_sql(
        &folder,
        "SELECT max(v) FROM t",
        "add ::null=TEXT",
        &["SELECT max(v) FROM 't::null=NA'"],
        "10\n",
    );
    follow_in_sql(
        &folder,
        "SELECT min(v) FROM t",
        ":text",
        &["SELECT min(v) FROM 't::types=v:text'"],
        "10\n",
    );
    let truths = [
        "SELECT count_if(v) FROM 't::null=?'",
        "SELECT count_if(TRY_CAST(v AS BOOLEAN)) FROM t",
    ];
    follow_in_sql(
        &column(&["yes", "?"]),
        "SELECT count_if(v) FROM t",
        "::null=TEXT",
        &truths,
        "1\n",
    );

    let folder = column(&["9e37", "9e37"]);
    let floats = [
        "SELECT sum(CAST(v AS DOUBLE)) FROM t",
        &sum("::types=v:float"),
    ];
    follow_in_sql(&folder, &sum(""), "AS DOUBLE", &floats, "1.8e38\n");
    follow_in_sql(
        &folder,
        "SELECT sum(CAST(v AS BIGINT)) FROM t",
        "::types=COLUMN:float",
        &floats,
        "1.8e38\n",
    );
    let largest = "9223372036854775807";
    let wider = format!("SELECT CAST({largest} AS DECIMAL) + 1");
    follow_in_sql(
        &folder,
        &format!("SELECT {largest} + 1"),
        "AS DECIMAL",
        &[&wider],
        "9223372036854775808\n",
    );
    let square = "SELECT DISTINCT CAST(v AS DOUBLE) * 10 > 8e38 FROM t";
    follow_in_sql(
        &folder,
        "SELECT v * 10 FROM t",
        "AS DOUBLE for more",
        &[square],
        "true\n",
    );
    let wide = ["SELECT CAST(300 AS BIGINT)", "SELECT CAST(300 AS DECIMAL)"];
    follow_in_sql(
        &folder,
        "SELECT CAST(300 AS TINYINT)",
        "wider type",
        &wide,
        "300\n",
    );

    let copy = |ty: &str| {
        format!(
            "mapjoin join t::types=v:{ty} -o t.parquet && mapjoin join t.parquet --select v --to csv"
        )
    };
    follow(
        &column(&["2.5"]),
        &copy("int"),
        "as decimal",
        &[&copy("decimal")],
        "v\n2.5\n",
    );
}

#[test]
fn advice_on_dates() {
    let day = |options: &str| format!("SELECT to_date(v) FROM 't{options}'");
    for (cell, option, expected) in [
        ("05/01/2016", "::dates=%d/%m/%Y", "2016-01-05\n"),
        ("1/5/16", "::dates=%m/%d/%y", "2016-01-05\n"),
        ("42374", "::dates=excel", "2016-01-05\n"),
        ("42374.75", "::dates=excel", "2016-01-05\n"),
        ("1451995200", "::dates=%s", "2016-01-05\n"),
        ("2016010512", "::dates=%Y%m%d%H", "2016-01-05\n"),
    ] {
        follow_in_sql(
            &column(&[cell]),
            &day(""),
            option,
            &[&day(option)],
            expected,
        );
    }
    follow_in_sql(
        &column(&["5.1.16"]),
        &day(""),
        "a pattern such as",
        &[&day("::dates=%d.%m.%y")],
        "2016-01-05\n",
    );
    follow_in_sql(
        &column(&["never", "2016-01-05"]),
        &day(""),
        "::null=TEXT",
        &["SELECT max(v) FROM 't::null=never'"],
        "2016-01-05\n",
    );
    let millis = "SELECT unix_timestamp(to_timestamp(v / 1000)) FROM t";
    follow_in_sql(
        &column(&["1451995200123"]),
        &day(""),
        "to_timestamp(COLUMN / 1000)",
        &[millis],
        "1451995200\n",
    );
    let folder = column(&["05/01/2016"]);
    follow_in_sql(
        &folder,
        &day("::dates=dd/MM"),
        "such as %d/%m/%Y",
        &[&day("::dates=%d/%m/%Y")],
        "2016-01-05\n",
    );

    let folder = column(&["05022016", "06012016", "7"]);
    let least = |ty: &str| format!("SELECT min(v) FROM 't::dates=%d%m%Y{ty}'");
    follow_in_sql(
        &folder,
        &least(""),
        "::types=COLUMN:decimal",
        &[&least("::types=v:decimal")],
        "7\n",
    );
    follow_in_sql(
        &folder,
        &least(""),
        "::types=COLUMN:date",
        &[&least("::types=v:date::null=7")],
        "06012016\n",
    );

    let folder = Folder::with(&[
        ("s.csv", "at\n42374\n"),
        ("l.csv", "since,v\n2016-01-01,a\n2016-02-01,b\n"),
    ]);
    let as_of = |options: &str| {
        format!("mapjoin join s.csv{options} --left l.csv --asof at=since --select v")
    };
    follow(
        &folder,
        &as_of(""),
        "::dates=excel",
        &[&as_of("::types=at:date::dates=excel")],
        "v\na\n",
    );

    let stamps = "TIMESTAMP '2016-01-05 08:00:00', TIMESTAMP '2016-01-07 09:00:00'";
    let mended = format!("SELECT date_diff('hour', {stamps})");
    follow_in_sql(
        &folder,
        &format!("SELECT {}", stamps.replace(',', " -")),
        "date_diff",
        &[&mended],
        "49\n",
    );
    let folder = Folder::with(&[("t", "a,b\n2016-01-05 08:00:00,2016-01-07 09:00:00\n")]);
    follow_in_sql(
        &folder,
        "SELECT b - a FROM t",
        "use datediff",
        &["SELECT datediff(b, a) FROM t"],
        "2\n",
    );
    let shifts = [
        "SELECT DATE '2016-01-05' + INTERVAL 3 DAY",
        "SELECT DATE '2016-01-05' + INTERVAL '3 days'",
    ];
    follow_in_sql(
        &folder,
        "SELECT DATE '2016-01-05' + INTERVAL '3'",
        "INTERVAL 3 DAY",
        &shifts,
        "2016-01-08\n",
    );
    follow_in_sql(
        &folder,
        "SELECT DATE '5.1.16'",
        "'2016-01-05'",
        &["SELECT DATE '2016-01-05'"],
        "2016-01-05\n",
    );
    let format = |pattern: &str| format!("SELECT date_format(DATE '2016-02-29', '{pattern}')");
    follow_in_sql(
        &folder,
        &format("YYYY-MM-DD"),
        "write yyyy",
        &[&format("yyyy-MM-dd")],
        "2016-02-29\n",
    );
    follow_in_sql(
        &folder,
        &format("%#z"),
        "such as %d/%m/%Y",
        &[&format("%d/%m/%Y")],
        "29/02/2016\n",
    );
    let hour = |zone: &str| {
        format!("mapjoin sql \"SELECT hour('2016-01-05T00:00:00Z') AS h\" --time-zone {zone}")
    };
    follow(
        &folder,
        &hour("Peking"),
        "Asia/Shanghai, UTC or +08:00",
        &[&hour("Asia/Shanghai"), &hour("+08:00")],
        "h\n8\n",
    );
}

#[test]
fn advice_on_ranges() {
    let folder = Folder::with(&[
        ("s.csv", "code,ip\n15A,10.0.0.1\n150,none\n"),
        (
            "l.csv",
            "low,high,first,last,v\n100,1ZZ,10.0.0.0,10.0.0.9,a\n",
        ),
    ]);
    let join = |stream: &str, lookup: &str, range: &str| {
        format!("mapjoin join s.csv{stream} --inner l.csv{lookup} --between {range} --select code")
    };
    let as_text = join(
        "::types=code:text",
        "::types=low:text,high:text",
        "code=low,high",
    );
    follow(
        &folder,
        &join("", "", "code=low,high"),
        "::types=COLUMN:text",
        &[&as_text],
        "code\n15A\n150\n",
    );
    for range in ["ip=first,last", "ip=first,last --ip"] {
        follow(
            &folder,
            &join("", "", range),
            "::null=TEXT",
            &[&join("::null=none", "", range)],
            "code\n15A\n",
        );
    }
}

/// Pairs of a key in the stream and in the lookup, with what makes them match.
const NEAR_MISSES: [(&str, &str, &str); 9] = [
    ("a2", "A2", "--ignore-case"),
    ("straße", "STRASSE", "--ignore-case"),
    ("A2 ", "A2", "--trim"),
    ("A2\u{200b}", "A2", "--trim"),
    ("007", "7.0", "--numeric"),
    ("Malmo\u{308}", "Malmö", "--normalize"),
    (" ａ２", "A2", "--ignore-case --trim --normalize"),
    ("2024-3-1", "2024-03-01", "::types=k:date"),
    (
        "2024/3/1 8:05",
        "2024-03-01 08:05:00",
        "::types=k:timestamp",
    ),
];

#[test]
fn advice_on_near_misses() {
    for (ours, theirs, options) in NEAR_MISSES {
        let stream = format!("n,k\n1,{ours}\n");
        let folder = Folder::with(&[
            ("s.csv", &stream),
            ("l.csv", &format!("k,v\n{theirs},found\n")),
        ]);
        let missed = folder.run("join s.csv --inner l.csv --on k");
        let advice = between(missed.ok(), "would match l.csv with ", ": the stream")
            .replace(" after its name", "");
        assert_eq!(advice, options);
        let lookup = if advice.starts_with("::") {
            format!("l.csv{advice}")
        } else {
            format!("l.csv {advice}")
        };
        folder
            .run(&format!("join s.csv --inner {lookup} --on k --select k,v"))
            .prints(&format!("k,v\n{ours},found\n"));

        let query = |left: &str, right: &str| {
            format!("SELECT v FROM 's.csv' s JOIN 'l.csv' l ON {left} = {right}")
        };
        let missed = folder.sql(&query("s.k", "l.k"));
        let advice = between(missed.ok(), "if both sides used ", ": the stream");
        folder
            .sql(&query(
                &advice.replace("KEY", "s.k"),
                &advice.replace("KEY", "l.k"),
            ))
            .prints("found\n");
    }
}

#[test]
fn advice_on_numeric_keys_spares_those_that_are_words() {
    let folder = Folder::with(&[("s", "k,n\n007,1\nx,2\ny,3\n"), ("l", "k,v\n7.0,a\nx,b\n")]);
    let missed = folder.sql("SELECT v FROM s JOIN l ON s.k = l.k");
    let advice = between(missed.prints("b\n"), "if both sides used ", ": the stream");
    let [left, right] = ["s.k", "l.k"].map(|key| advice.replace("KEY", key));
    folder
        .sql(&format!(
            "SELECT v FROM s JOIN l ON {left} = {right} ORDER BY n"
        ))
        .prints("a\nb\n");
}

#[test]
fn advice_on_queries() {
    let folder = orders();
    let cases: [(&str, &str, &[&str], &str); 20] = [
        (
            "SELECT true = 1",
            "CAST one of them",
            &["SELECT CAST(true AS INT) = 1"],
            "true\n",
        ),
        (
            "SELECT coalesce(true, 1)",
            "CAST them",
            &["SELECT coalesce(CAST(true AS INT), 1)"],
            "1\n",
        ),
        (
            "SELECT 1 FROM 'o.csv', 'o.csv'",
            "an alias",
            &["SELECT count(*) FROM 'o.csv', 'o.csv' p WHERE o.id > p.id"],
            "1\n",
        ),
        (
            "SELECT max(n) FROM read_csv('o.csv')",
            "FROM 'orders.csv'",
            &["SELECT max(n) FROM 'o.csv'"],
            "5\n",
        ),
        (
            "SELECT max(n) FROM orders",
            "a path in single quotes",
            &["SELECT max(n) FROM 'o.csv'"],
            "5\n",
        ),
        (
            "SELECT max(nane) FROM 'b.csv'",
            "did you mean \"name\"",
            &["SELECT max(name) FROM 'b.csv'"],
            "elm\n",
        ),
        (
            "SELECT id FROM 'b.csv' WHERE name = \"fir\"",
            "single quotes",
            &["SELECT id FROM 'b.csv' WHERE name = 'elm'"],
            "2\n",
        ),
        (
            "SELECT max(z.n) FROM 'o.csv'",
            "there are: o",
            &["SELECT max(o.n) FROM 'o.csv'"],
            "5\n",
        ),
        (
            "SELECT max(name) FROM 'b.csv' JOIN 'c.csv' USING (id)",
            "b.name, c.name",
            &["SELECT max(c.name) FROM 'b.csv' JOIN 'c.csv' USING (id)"],
            "tan\n",
        ),
        (
            "SELECT x FROM 'same.csv'",
            "as in c2",
            &[
                "SELECT c2 FROM 'same.csv::header=yes'",
                "SELECT b FROM 'same.csv::columns=a,b::header=yes'",
            ],
            "2\n",
        ),
        (
            "SELECT regexp_replace('Aa', 'a', '', 'i')",
            "(?i)",
            &["SELECT length(regexp_replace('Aa', '(?i)a', ''))"],
            "0\n",
        ),
        (
            r"SELECT 'C12' RLIKE '^C\\d+$'",
            r"write \d for Hive's",
            &[
                r"SELECT 'C12' RLIKE '^C\d+$'",
                r"SELECT 'C\d' RLIKE '^C[\\]d+$'",
            ],
            "true\n",
        ),
        (
            "SELECT '${dt}'",
            "'$' || '{…}'",
            &["SELECT '$' || '{dt}'"],
            "${dt}\n",
        ),
        (
            "SELECT id FROM 'o.csv' WHERE day = ${hiveconf:dt}",
            "put its value",
            &["SELECT id FROM 'o.csv' WHERE day = '2016-03-01' -- ${dt}"],
            "2\n",
        ),
        (
            "SELECT id FROM 'o.csv' WHERE max(n) > 4",
            "HAVING",
            &["SELECT id FROM 'o.csv' GROUP BY id HAVING max(n) > 4"],
            "2\n",
        ),
        (
            "SELECT DISTINCT id FROM 'o.csv' ORDER BY n",
            "the result's columns",
            &["SELECT DISTINCT id FROM 'o.csv' ORDER BY id DESC"],
            "2\n1\n",
        ),
        (
            "SELECT (SELECT n FROM 'o.csv')",
            "an aggregate, or LIMIT 1",
            &[
                "SELECT (SELECT min(n) FROM 'o.csv')",
                "SELECT (SELECT n FROM 'o.csv' LIMIT 1)",
            ],
            "4\n",
        ),
        (
            "SELECT name FROM 'o.csv' o ASOF JOIN 'b.csv' b ON o.id = b.id",
            "AND a.time >= b.time",
            &["SELECT max(name) FROM 'o.csv' o ASOF JOIN 'b.csv' b ON o.id = b.id AND o.n >= b.id"],
            "elm\n",
        ),
        (
            "SELECT (SELECT sum(o.id) FROM 'b.csv') FROM 'o.csv' o",
            "by its alias",
            &["SELECT sum(id) AS total, (SELECT total FROM 'b.csv' LIMIT 1) FROM 'o.csv' o"],
            "3,3\n",
        ),
        (
            "SELECT id，n FROM 'o.csv'",
            "ASCII punctuation",
            &["SELECT id,n FROM 'o.csv' LIMIT 1"],
            "1,4\n",
        ),
    ];
    for (query, advice, mended, expected) in cases {
        follow_in_sql(&folder, query, advice, mended, expected);
    }
}

#[test]
fn advice_on_names_in_a_join() {
    let job =
        "mapjoin join o.csv --left b.csv --on id --left c.csv --on id --to csv::header=no --select";
    follow(
        &orders(),
        &format!("{job} id --semi b.csv --on name"),
        "say whose, as in b.name",
        &[&format!("{job} id --semi b.csv --on b.name=name")],
        "1\n2\n",
    );
}

#[test]
fn advice_on_long_queries() {
    let folder = orders();
    let numbers: Vec<String> = (5..200_000).map(|number| number.to_string()).collect();
    folder.write("list", format!("n\n{}\n", numbers.join("\n")));
    let write_query = |name: &str, condition: String| {
        folder.write(name, format!("SELECT id FROM 'o.csv' WHERE {condition}"))
    };
    write_query("long.sql", format!("n IN ({})", numbers.join(", ")));
    write_query("subquery.sql", "n IN (SELECT n FROM list)".into());
    write_query(
        "ors.sql",
        format!("n = {}", numbers[..11_000].join(" OR n = ")),
    );
    write_query("in.sql", format!("n IN ({})", numbers[..11_000].join(", ")));
    follow(
        &folder,
        "mapjoin sql -f long.sql",
        "in a file",
        &["mapjoin sql -f subquery.sql"],
        "id\n2\n",
    );
    follow(
        &folder,
        "mapjoin sql -f ors.sql",
        "use IN",
        &["mapjoin sql -f in.sql"],
        "id\n2\n",
    );
}

#[test]
fn advice_on_options() {
    let folder = orders();
    folder.write("gbk.sql", b"SELECT '\xbe\xa9' AS x");
    folder.write("utf8.sql", "SELECT '京' AS x");
    let names = "name\nash\nelm\n";
    let join = "mapjoin join o.csv --inner b.csv --on id --select name";
    let with = |options: &str| format!("{join} {options}");
    let kept = "mapjoin join o.csv --inner b.csv --on id --select name -o new.csv && cat new.csv";
    let twice = "mapjoin join o.csv --inner twice.csv --select name --duplicates";
    let cohort = "mapjoin cohort o.csv --customer id --date day --period month";
    let cases: [(&str, &str, &[&str], &str); 27] = [
        (
            "mapjoin join o.csv --on id --inner b.csv",
            "name the small table first",
            &[join],
            names,
        ),
        (
            "mapjoin join o.csv --inner b.csv",
            "add --on KEY",
            &[join],
            names,
        ),
        (
            "mapjoin join o.csv --inner b.csv --on id,n=id",
            "then = and the lookup's",
            &["mapjoin join o.csv --inner b.csv --on id,id=id,id --select name"],
            names,
        ),
        (
            "mapjoin join o.csv --semi b.csv --on id --take name",
            "use --inner",
            &[&with("--take name")],
            names,
        ),
        (
            "mapjoin join o.csv --inner b.csv --on id --inner c.csv --on id --inner b.csv --on name",
            "as in b.name",
            &[
                "mapjoin join o.csv --inner b.csv --on id --inner c.csv --on id --semi b.csv --on b.name=name --select name",
            ],
            names,
        ),
        (
            "mapjoin join --inner - --on id < b.csv",
            "name the stream's file",
            &["mapjoin join o.csv --inner - --on id --select name < b.csv"],
            names,
        ),
        (&with("-o o.csv"), "another file", &[kept], names),
        (
            &with("-o x.csv --unmatched x.csv"),
            "its own file",
            &[&with("-o x.csv --unmatched y.csv && cat x.csv")],
            names,
        ),
        (
            &with("--memory 1"),
            "at least 1M",
            &[&with("--memory 1M")],
            names,
        ),
        (
            &with("--memory lots"),
            "512M or 4G",
            &[&with("--memory 512M"), &with("--memory 4G")],
            names,
        ),
        (
            &with("--dry-run"),
            "use --explain",
            &[&with("--explain | head -n 1")],
            "stage 1\n",
        ),
        (
            &format!("{twice} error --on id"),
            "first or last",
            &[&format!("{twice} last --on id")],
            "name\nelm\n",
        ),
        (
            &format!("{twice} error --on id"),
            "--duplicates all",
            &[&format!("{twice} all --on id")],
            names,
        ),
        (
            &format!("{twice} error --on id --asof n=since"),
            "first or last",
            &[&format!("{twice} first --on id --asof n=since")],
            "name\nash\n",
        ),
        (
            &format!("{twice} error --on id --between n=since,until"),
            "first or last",
            &[&format!("{twice} first --on id --between n=since,until")],
            "name\nash\n",
        ),
        (
            "mapjoin index b.csv --on id",
            "-o FILE.mjx",
            &[
                "mapjoin index b.csv --on id -o b.mjx && mapjoin join o.csv --inner b.mjx --on id --select name",
            ],
            names,
        ),
        (
            "head -c 100 b.mjx > cut.mjx; mapjoin join cut.mjx",
            "build it again",
            &["mapjoin index b.csv --on id -o cut.mjx && mapjoin join cut.mjx --select name"],
            names,
        ),
        (
            "mapjoin sql 'SELECT name FROM b' -t b.csv",
            "-t NAME=b.csv",
            &["mapjoin sql 'SELECT name FROM b' -t b=b.csv"],
            names,
        ),
        (
            "mapjoin sql 'SELECT name FROM b'",
            "-t b=FILE",
            &["mapjoin sql 'SELECT name FROM b' -t b=b.csv"],
            names,
        ),
        (
            "mapjoin sql 'CREATE TABLE x AS SELECT 1'",
            "use -o FILE",
            &["mapjoin sql 'SELECT 1 AS x' -o x.csv && cat x.csv"],
            "x\n1\n",
        ),
        (
            "mapjoin sql -f gbk.sql",
            "save it as UTF-8",
            &["mapjoin sql -f utf8.sql"],
            "x\n京\n",
        ),
        (
            "mapjoin sql -f utf8.sql -o utf8.sql",
            "another file",
            &["mapjoin sql -f utf8.sql -o x.csv && cat x.csv"],
            "x\n京\n",
        ),
        (
            &format!("{cohort} --only 5"),
            "--segment",
            &[&format!("{cohort} --only 5 --segment n | sed -n 2p")],
            "2016-03,5,1,0,0,0,0,1\n",
        ),
        (
            &format!("{cohort} --chart c.png"),
            "ends in .svg",
            &[&format!(
                "{cohort} --chart c.svg > /dev/null && head -c 4 c.svg"
            )],
            "<svg",
        ),
        (
            "printf '{\"a\":1}\\n[2]\\n' > j.jsonl; mapjoin join j.jsonl",
            "--bad-rows FILE",
            &["mapjoin join j.jsonl --bad-rows bad"],
            "{\"a\":1}\n",
        ),
        (
            "(yes '{\"a\":1}' | head -n 99999; echo '{\"b\":2}') > j.jsonl; cat j.jsonl | mapjoin join --to csv",
            "::columns=a,b,c",
            &["cat j.jsonl | mapjoin join -::columns=a,b --to csv | tail -n 1"],
            ",2\n",
        ),
        (
            "cat j.jsonl | mapjoin join --to csv",
            "read from a file",
            &["mapjoin join j.jsonl --to csv | tail -n 1"],
            ",2\n",
        ),
    ];
    for (command, advice, mended, expected) in cases {
        follow(&folder, command, advice, mended, expected);
    }
}
