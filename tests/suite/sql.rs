//! Runs the `sqllogictest` files in `tests/sql`, over the tables beside them.

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Folder, Outcome, ROOT, lines};

struct Command(Folder);

impl DB for Command {
    type Error = std::io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, query: &str) -> std::io::Result<DBOutput<DefaultColumnType>> {
        let arguments = [
            "sql",
            query,
            "--to",
            "csv::header=no::null=NULL",
            "-t",
            "orders=orders.csv",
            "-t",
            "brands=brands.csv",
            "-t",
            "nums=nums.csv",
        ];
        let Outcome { code, out, err } = self
            .0
            .command(&arguments)
            .current_dir(format!("{ROOT}/tests/sql"))
            .output()?
            .into();
        if code != Some(0) {
            assert!(
                code == Some(1) || out.is_empty(),
                "a refusal comes before any output"
            );
            return Err(std::io::Error::other(err.replace('\n', " ")));
        }
        let rows = csv::ReaderBuilder::new()
            .has_headers(false)
            .from_reader(out.as_bytes())
            .deserialize()
            .collect::<Result<_, _>>()?;
        Ok(DBOutput::Rows {
            types: Vec::new(),
            rows,
        })
    }
}

fn run_file(name: &str) {
    let mut runner = Runner::new(|| async { Ok(Command(Folder::with(&[]))) });
    let records = sqllogictest::parse_file(format!("{ROOT}/tests/sql/{name}.slt")).unwrap();
    let failures: Vec<String> = records
        .into_iter()
        .filter_map(|record| runner.run(record).err())
        .map(|error| error.display(false).to_string())
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            run_file(stringify!($name));
        }
    )*};
}

files!(
    joins, subqueries, aggregates, values, functions, refusals, rewrites, nested, row_values
);
files!(statistics, ordered_aggregates, scalars);
files!(windows, sets, unnest);

#[test]
fn a_column_that_turns_fractional_late_still_sums_right() {
    let folder = Folder::with(&[("t", &format!("n\n{}70.5\n", "70\n".repeat(200_000)))]);
    folder
        .sql("SELECT sum(n), max(n), sum(n * 2) FROM t")
        .prints("14000070.5,70.5,28000141.0\n");
}

#[test]
fn results_and_their_order_do_not_depend_on_the_threads() {
    let folder = Folder::with(&[(
        "t",
        &lines(90_000, |row| {
            format!("{},{}e-3", row * 7919 % 5003, row * 31 % 1009)
        }),
    )]);
    let run = |threads| {
        folder.pipe(
            &[
                "sql",
                "SELECT c1, sum(CAST(c2 AS DOUBLE) / 7), count(DISTINCT c2) FROM t GROUP BY 1",
                "--threads",
                threads,
            ],
            b"",
        )
    };
    assert!(run("1").ok().out == run("5").out);
    assert!(run("2").out.lines().nth(2).unwrap().starts_with("2916,"));
}

#[cfg(unix)]
#[test]
fn a_limit_stops_reading() {
    Folder::with(&[])
        .shell("yes a,b | mapjoin sql \"SELECT c2 FROM '-' LIMIT 2 OFFSET 300000\"")
        .prints("c2\nb\nb\n");
}

#[test]
fn long_queries_are_not_deep() {
    let folder = Folder::with(&[("t", "n\n1\n2\n")]);
    let chain = |word: &str, test: &str| {
        (2..3000)
            .map(|number| format!("n {test} {number}"))
            .collect::<Vec<_>>()
            .join(word)
    };
    folder
        .sql(&format!("SELECT n FROM t WHERE {}", chain(" OR ", "=")))
        .prints("2\n");
    folder
        .sql(&format!("SELECT n FROM t WHERE {}", chain(" AND ", "<>")))
        .prints("1\n");
    let doubled: String = (1..40)
        .map(|step| format!(", t{step} AS (SELECT n + n AS n FROM t{})", step - 1))
        .collect();
    folder
        .sql(&format!(
            "WITH t0 AS (SELECT n FROM t){doubled} SELECT min(n) FROM t39"
        ))
        .prints("549755813888\n");
}

#[test]
fn a_refusal_points_at_its_place() {
    let expected = "error: query, line 2, column 9: the function middle is not supported\n      '京东', middle(1)\n              ^\n";
    assert!(
        Folder::with(&[])
            .sql("SELECT\n  '京东', middle(1)")
            .fails(2, &[])
            .err
            .starts_with(expected)
    );
}

#[test]
fn addresses_compare_by_value_however_they_are_written() {
    let folder = Folder::with(&[
        ("hits", "ip\n9.0.0.1\n10.0.0.7\n100.0.0.1\n"),
        ("dotted", "low,high\n9.0.0.0,10.0.0.255\n"),
        ("whole", "low,high\n150994944,167772415\n"),
    ]);
    for query in [
        "SELECT ip FROM hits JOIN dotted ON ip BETWEEN low AND high",
        "SELECT ip FROM hits JOIN whole ON ip BETWEEN low AND high",
        "SELECT ip FROM hits JOIN 'whole::types=low:int,high:int' ON ip >= low AND ip < high",
        "SELECT ip FROM hits WHERE ip BETWEEN '9.0.0.0' AND '10.0.0.255'",
        "SELECT ip FROM hits WHERE ip < 167772415",
    ] {
        folder.sql(query).prints("9.0.0.1\n10.0.0.7\n");
    }
    folder
        .sql("SELECT ip FROM 'hits::types=ip:text' WHERE ip < '9.0.0.0'")
        .prints("10.0.0.7\n100.0.0.1\n");
}

#[test]
fn an_ambiguous_date_comes_with_the_patterns_that_would_read_it() {
    let folder = Folder::with(&[("a", "d\n08.09.2025\n"), ("b", "d\n8/9/25 10:30\n")]);
    folder
        .sql("SELECT year(d) FROM a")
        .fails(1, &["::dates=%d.%m.%Y or ::dates=%m.%d.%Y"]);
    folder
        .sql("SELECT year(d) FROM b")
        .fails(1, &["::dates=%d/%m/%y or ::dates=%m/%d/%y"]);
    folder
        .sql("SELECT year(d), month(d) FROM 'b::dates=%d/%m/%y'")
        .prints("2025,9\n");
}

#[test]
fn with_queries_that_each_use_the_last_twice_are_computed_once_each() {
    let folder = Folder::with(&[("t0", "k,n\na,1\nb,2\n")]);
    let level = |level: usize| {
        let last = level - 1;
        format!("t{level} AS (SELECT k, a.n + b.n AS n FROM t{last} a JOIN t{last} b USING (k))")
    };
    let levels: Vec<String> = (1..=60).map(level).collect();
    let query = format!("WITH {} SELECT * FROM t60", levels.join(", "));
    folder
        .sql(&query)
        .prints(&format!("a,{}\nb,{}\n", 1u64 << 60, 1u64 << 61));
}

#[test]
fn a_filter_that_is_only_implied_does_not_fail_on_cells_that_never_match() {
    let folder = Folder::with(&[("a", "k,n\n7,1\n9,2\n"), ("b", "k,m\n9,x\nunknown,y\n")]);
    folder
        .sql("SELECT n, m FROM a JOIN b ON a.k = b.k WHERE a.k * 2 > 15")
        .prints("2,x\n");
}

#[test]
fn analyze_counts_the_rows_of_each_operator() {
    let sales = format!("k,n\n{}", lines(3000, |row| format!("{},{row}", row % 10)));
    let folder = Folder::with(&[("sales", &sales), ("keys", "k\n1\n2\n")]);
    let query = "SELECT count(*) AS n FROM sales JOIN keys USING (k) WHERE n < 1000";
    let outcome = folder.pipe(&["sql", query, "--analyze"], b"");
    outcome.prints("n\n200\n");
    for (operator, rows) in [
        ("read sales", "3,000"),
        ("keep rows", "1,000"),
        ("inner join", "200"),
    ] {
        let line = outcome
            .err
            .lines()
            .find(|line| line.contains(operator))
            .unwrap();
        assert!(line.contains(&format!("counted {rows} rows in ")), "{line}");
    }
}

#[test]
fn a_common_term_of_or_stays_behind_the_terms_that_guard_it() {
    let folder = Folder::with(&[("t", "k,kind,v\n1,n,5\n2,word,abc\n")]);
    folder
        .sql("SELECT k FROM t WHERE (kind = 'n' AND v = 5) OR (kind = 'm' AND v = 5)")
        .prints("1\n");
}

#[test]
fn many_lookups_on_one_key_get_few_runtime_filters_each() {
    let keys = format!("k\n{}", lines(100, |row| row.to_string()));
    let folder = Folder::with(&[("a", &keys), ("b", "k\n7\n")]);
    let joins: Vec<String> = (0..200)
        .map(|number| {
            format!("SEMI JOIN (SELECT k FROM a WHERE k = '7') t{number} ON t{number}.k = b.k")
        })
        .collect();
    let query = format!("SELECT k FROM b {}", joins.join(" "));
    folder.sql(&query).prints("7\n");
    let query = query.replace("FROM b", "FROM a b");
    let outcome = folder.pipe(&["sql", &query, "--explain"], b"");
    let filters = outcome.ok().out.matches("may be in").count();
    assert!((1..=8 * 200).contains(&filters), "{filters}");
}

#[test]
fn subqueries_that_use_one_another_do_not_multiply() {
    let folder = Folder::with(&[("t", "k\n1\n")]);
    let subquery = |n: usize| format!("(SELECT 1 WHERE s{} = s{}) AS s{n}", n - 1, n - 2);
    let subqueries: Vec<String> = (2..50).map(subquery).collect();
    let subqueries = subqueries.join(", ");
    folder
        .sql(&format!(
            "SELECT k AS s0, k AS s1, {subqueries} FROM t GROUP BY k"
        ))
        .prints(&format!("{}\n", ["1"; 50].join(",")));
    let nested = (0..20).fold("true".to_owned(), |inner, _| {
        format!("(1, true) NOT IN (SELECT 2, {inner})")
    });
    folder
        .sql(&format!("SELECT {nested}"))
        .fails(2, &["limit of 1000 subqueries"]);
}
