//! Subqueries that share a pass over their table give what separate passes give.

use crate::support::{Folder, lines};

const QUERY: &str = "SELECT a.k, total, latest, (SELECT count(DISTINCT n % 7) FROM t) AS kinds \
    FROM (SELECT k, sum(n) AS total FROM t WHERE n % 2 = 0 GROUP BY k) a \
    JOIN (SELECT k, max(n) AS latest FROM t WHERE n < 50000 GROUP BY k) b ON a.k = b.k ORDER BY 1";

fn with_rows(last_row: &str) -> Folder {
    let rows = lines(60_000, |row| format!("{},{row}", row % 3));
    Folder::with(&[("t", &format!("k,n\n{rows}{last_row}")), ("q.sql", QUERY)])
}

#[test]
fn each_subquery_sees_every_row() {
    let folder = with_rows("");
    let plan = folder.run("sql -f q.sql --explain");
    assert!(plan.ok().out.contains("in one pass with stage"));
    let expected = "k,total,latest,kinds\n\
        0,299970000,49998,7\n1,300010000,49999,7\n2,299990000,49997,7\n";
    for options in ["--threads 1", "--threads 5", "--memory 2M"] {
        let command = format!("sql -f q.sql --to csv {options}");
        folder.run(&command).prints(expected);
    }
}

#[test]
fn a_bad_cell_is_reported_with_its_line() {
    let outcome = with_rows("1,many\n").run("sql -f q.sql --to csv");
    outcome.fails(1, &["line 60002", "many"]);
}
