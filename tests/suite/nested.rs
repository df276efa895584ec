//! Nested fields as columns of the commands, and `join --where`.

use crate::support::{Folder, Outcome, lines};

const EVENTS: &str = r#"{"n":1,"user":{"id":7,"zip":"10001"},"tags":["a","b"]}
{"n":2,"user":{"zip":"007","id":9},"tags":["b"]}
{"n":3,"user":null,"tags":[]}
"#;

fn folder() -> Folder {
    Folder::with(&[
        ("events.jsonl", EVENTS),
        ("people.csv", "id,name\n7,Ann\n8,Bo\n"),
        ("sales.csv", "store,cents\n1,450\n2,1200\n3,470\n1,90\n"),
        (
            "stores.csv",
            "id,name,cents\n1,north,5\n2,east,6\n4,west,7\n",
        ),
    ])
}

fn join_where(folder: &Folder, options: &str, condition: &str) -> Outcome {
    let mut arguments = vec!["join", "--where", condition];
    arguments.extend(options.split(' '));
    folder.pipe(&arguments, b"")
}

#[test]
fn a_nested_field_is_a_key_and_a_column() {
    let folder = folder();
    folder
        .run("join events.jsonl --inner people.csv --on user.id=id")
        .prints("{\"n\":1,\"user\":{\"id\":7,\"zip\":\"10001\"},\"tags\":[\"a\",\"b\"],\"name\":\"Ann\"}\n");
    folder
        .run("join events.jsonl --select user.id,events.user.zip,tags[1] --sort user['id']:desc")
        .prints(concat!(
            "{\"user.id\":9,\"user.zip\":\"007\",\"tags[1]\":null}\n",
            "{\"user.id\":7,\"user.zip\":\"10001\",\"tags[1]\":\"b\"}\n",
            "{\"user.id\":null,\"user.zip\":null,\"tags[1]\":null}\n"
        ));
    folder
        .run("join people.csv --left events.jsonl --on id=user.id --take tags[0] --fill ? --select name,tags[0],user.zip")
        .prints("name,tags[0],user.zip\nAnn,a,10001\nBo,?,?\n");
}

#[test]
fn a_lookup_row_without_a_match_keeps_its_key() {
    let folder = folder();
    folder
        .run("join events.jsonl --right people.csv --on user.id=id --unmatched lost.jsonl --to csv::header=no")
        .prints("1,\"{\"\"id\"\":7,\"\"zip\"\":\"\"10001\"\"}\",\"[\"\"a\"\",\"\"b\"\"]\",7,Ann\n,,,8,Bo\n");
    assert_eq!(
        folder.read("lost.jsonl"),
        EVENTS.split_once('\n').unwrap().1
    );
}

#[test]
fn a_column_of_that_very_name_wins_over_a_field() {
    let folder = folder();
    folder.write("both.jsonl", r#"{"user":{"id":7},"user.id":8}"#);
    folder.write("user.csv", "id,zip\n7,theirs\n");
    folder
        .run("join both.jsonl --inner people.csv --on user.id=id --select name --to csv")
        .prints("name\nBo\n");
    folder
        .run("join events.jsonl --inner user.csv --on user.id=id --select user.zip,events.user.zip --to csv::header=no")
        .prints("theirs,10001\n");
}

#[test]
fn json_in_a_cell_of_text_has_fields_and_a_bad_one_has_a_line() {
    let folder = folder();
    folder.write("log.tsv", "day\tbody\nmon\t{\"id\": 7}\ntue\t\n");
    let join = "join log.tsv --left people.csv --on body.id=id --select day,name";
    folder.run(join).prints("day\tname\nmon\tAnn\ntue\t\n");
    folder.write("log.tsv", "day\tbody\nmon\t{\"id\": 7}\ntue\t{id: 8}\n");
    folder
        .run(join)
        .fails(1, &["log.tsv, line 3", "is not a JSON object"]);
}

#[test]
fn a_bad_cell_of_a_lookup_is_blamed_on_the_lookup() {
    folder()
        .run("join events.jsonl --left people.csv --on user.id=id --take name.first")
        .fails(1, &["people.csv, line 2", "is not a JSON object"]);
}

#[test]
fn a_table_without_a_header_has_fields_in_its_numbered_columns() {
    let folder = folder();
    folder.write("log.tsv", "1\t{\"id\":7}\n2\t{\"id\":8}\n");
    folder
        .run("join log.tsv --left people.csv --on c2.id=id --select 1,name")
        .prints("1\tAnn\n2\tBo\n");
    join_where(&folder, "log.tsv --select 1", "c1 > 1 AND c2.id = 8").prints("2\n");
}

#[test]
fn a_key_that_comes_late_wins_however_it_is_spelt() {
    let folder = folder();
    let early = lines(30_000, |_| r#"{"user":{"id":1},"n":1}"#.into());
    for (last, expected) in [
        (r#""n":2"#, "Ann\n"),
        (r#""name":"late""#, "late\n"),
        (r#""\u006eame":"late""#, "late\n"),
    ] {
        folder.write(
            "t.jsonl",
            format!("{early}{{\"user\":{{\"id\":7}},{last}}}\n"),
        );
        folder
            .run(
                "join t.jsonl --inner people.csv --on user.id=id --select name --to csv::header=no",
            )
            .prints(expected);
    }
    folder.write(
        "t.jsonl",
        early + r#"{"user":{"id":7},"Note":{"a":"late"}}"#,
    );
    folder
        .run("join t.jsonl --semi people.csv --on user.id=id --select note.a --to csv::header=no")
        .prints("late\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_nested_results_as_json() {
    let script = r#"script -qec "mapjoin sql 'SELECT array(1, 2) AS a'" /dev/null"#;
    assert!(folder().shell(script).ok().out.contains("[1,2]"));
}

#[test]
fn a_line_that_is_malformed_after_its_key_is_still_an_error() {
    let folder = folder();
    let good = lines(30_000, |_| r#"{"user":{"id":7},"more":[1]}"#.into());
    folder.write("t.jsonl", good + "{\"user\":{\"id\":7},\"more\":[1,]}\n");
    folder
        .run("join t.jsonl --semi people.csv --on user.id=id -o out.jsonl")
        .fails(1, &["t.jsonl, line 30001", "not one JSON object"]);
}

#[test]
fn an_index_and_a_cohort_take_nested_fields() {
    let folder = folder();
    folder
        .run("index events.jsonl --on user.id -o events.mjx")
        .ok();
    let joined = folder.run("join people.csv --inner events.mjx --on id=user.id --take n,tags[1]");
    assert_eq!(joined.prints("id,name,n,tags[1]\n7,Ann,1,b\n").err, "");
    let order = |row: usize| format!(r#"{{"by":{{"id":1,"on":"{}-01-05"}},"n":1}}"#, 2015 + row);
    folder.write("orders.jsonl", lines(2, order));
    folder
        .run("cohort orders.jsonl --customer by.id --date by.on --to csv::header=no")
        .prints("2016,(total),1,1,0,0,0,0\n");
}

#[test]
fn nested_results_are_nested_in_json() {
    let query = "SELECT user, array(n + 0.5) AS a, struct(user.zip, tags) AS s, to_json(tags) AS j \
        FROM 'events.jsonl' ORDER BY n LIMIT 1";
    folder()
        .pipe(&["sql", query, "--to", "jsonl"], b"")
        .prints(concat!(
            r#"{"user":{"id":7,"zip":"10001"},"a":[1.5],"s":{"zip":"10001","tags":["a","b"]},"#,
            r#""j":"[\"a\",\"b\"]"}"#,
            "\n"
        ));
}

#[test]
fn a_condition_has_the_names_of_the_joined_row() {
    let folder = folder();
    let options = "sales.csv --left stores.csv --on store=id --fill 0 --select store,cents";
    for (condition, rows) in [
        ("cents > 460 AND name <> 'east'", "3,470\n"),
        ("stores.cents = 0 OR sales.cents < 100", "3,470\n1,90\n"),
        ("c3 = 'east' AND stores.c1 = 2", "2,1200\n"),
        (
            "-cents < -1000 AND input_file_name() LIKE '%sales.csv'",
            "2,1200\n",
        ),
        ("NULL", ""),
    ] {
        join_where(&folder, options, condition).prints(&format!("store,cents\n{rows}"));
    }
    let nested = "user.id > 7 AND tags[0] = 'b'";
    join_where(&folder, "events.jsonl --select n", nested).prints("{\"n\":2}\n");
    folder.write("bare.csv", "1,5\n2,50\n");
    join_where(&folder, "bare.csv --semi stores.csv --on 1=id", "c2 > 9").prints("2,50\n");
    join_where(
        &folder,
        "sales.csv --full stores.csv --on store=id --select name",
        "store = 4",
    )
    .prints("name\nwest\n");
}

#[test]
fn a_condition_changes_neither_the_matches_nor_the_unmatched_rows() {
    let folder = folder();
    for (kind, condition) in [
        ("inner", "cents > 1000"),
        ("semi", "cents > 1000"),
        ("right", "name = 'east'"),
    ] {
        let options = format!(
            "sales.csv --{kind} stores.csv --on store=id --unmatched lost.csv --report r.json --select cents"
        );
        join_where(&folder, &options, condition).prints("cents\n1200\n");
        assert_eq!(folder.read("lost.csv"), "store,cents\n3,470\n");
        let report: serde_json::Value = serde_json::from_str(&folder.read("r.json")).unwrap();
        let figures = ["rows", "probed", "matched"].map(|name| &report["lookups"][0][name]);
        assert_eq!(figures, [3, 4, 3], "{kind}");
    }
}

#[test]
fn a_condition_holds_when_the_lookup_spills() {
    let folder = Folder::with(&[
        ("s.csv", &lines(1000, |row| format!("{},{row}", row * 97))),
        ("l.csv", &lines(90_000, |row| format!("{row},value {row}"))),
    ]);
    let options = "s.csv --full l.csv --on 1 --memory 1M";
    join_where(&folder, options, "c2 = 2 OR c3 = 'value 5'")
        .prints("194,2,value 194\n5,,value 5\n");
}

#[test]
fn an_error_points_into_the_condition() {
    let folder = folder();
    let fails = |condition, code, words: &[&str]| {
        join_where(
            &folder,
            "sales.csv --left stores.csv --on store=id",
            condition,
        )
        .fails(code, words);
    };
    let excerpt = "    1 < cnts\n        ^";
    fails(
        "1 < cnts",
        2,
        &["--where, column 5", excerpt, "did you mean \"cents\""],
    );
    fails(
        "cents >\n> 1",
        2,
        &["--where, line 2, column 1", "syntax error"],
    );
    fails(
        "cents + 1",
        2,
        &["--where, column 1", "a condition is needed"],
    );
    fails("sum(cents) > 1", 2, &["--where, column 1"]);
    fails(
        "rank() OVER (ORDER BY cents) = 1",
        2,
        &["--where, column 1"],
    );
    fails(
        "store IN (SELECT 1)",
        2,
        &["a subquery is not supported", "--semi"],
    );
    fails("true ORDER BY 1", 2, &["no clause after it"]);
    fails(" ", 2, &["--where is empty"]);
    fails("name > 1", 1, &["stores.csv, line 2", "is not a number"]);
}
