//! Statistics and ordered aggregates are right over many rows, and the same to the bit however the
//! rows are divided among threads and spill files.

use crate::support::{Folder, lines};

const ROWS: usize = 90_000;
/// The column `many` has this many groups, and `few` has three.
const MANY: usize = 15_000;

fn scattered(row: usize) -> usize {
    row.wrapping_mul(2_654_435_761) % 1_000_003
}

/// `x` mixes scales, and has some cells whose squares outgrow 128 bits.
fn table() -> Folder {
    let row = |row: usize| {
        let n = scattered(row);
        let x = match row % 1000 {
            0 => format!("{n}e30"),
            1 => format!("{n}e-40"),
            _ => format!("{n}e-{}", row % 7),
        };
        format!("{},{},{n},{x},w{}", row % 3, row % MANY, n % 500)
    };
    Folder::with(&[("t", &format!("few,many,n,x,word\n{}", lines(ROWS, row)))])
}

/// The rows of the result, which must be the same in every run. At least one run must spill.
fn invariant_result(folder: &Folder, results: &str, key: &str) -> Vec<Vec<String>> {
    let query = format!("SELECT {results} FROM t GROUP BY {key}");
    let run = |threads, memory| {
        let output = ["--to", "csv::header=no", "--report", "r.json"];
        let limits = ["--threads", threads, "--memory", memory];
        let arguments = [&["sql", &query][..], &output, &limits].concat();
        folder.pipe(&arguments, b"").ok().out.clone()
    };
    let expected = run("1", "1G");
    for (threads, memory) in [("4", "1G"), ("2", "16M"), ("1", "2M")] {
        assert!(
            run(threads, memory) == expected,
            "{query}: {threads}, {memory}"
        );
    }
    assert!(
        !folder.read("r.json").contains("\"spilled_bytes\": 0"),
        "{query}"
    );
    let cells = |line: &str| line.split(',').map(String::from).collect();
    expected.lines().map(cells).collect()
}

/// The values of `n` in a group, in the order of their rows.
fn values_in(group: usize, group_count: usize) -> Vec<usize> {
    (group..ROWS).step_by(group_count).map(scattered).collect()
}

fn assert_near(cell: &str, expected: f64, tolerance: f64) {
    let found: f64 = cell.parse().unwrap();
    assert!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{found} for {expected}"
    );
}

#[test]
fn moments_agree_with_two_passes() {
    let results = "var_samp(n + 1000000000000), stddev_pop(n / 8 + 1e12), corr(n, 3 - n), \
        variance(x), covar_pop(x, n), corr(x / 7, n), stddev(DISTINCT n % 10)";
    let rows = invariant_result(&table(), results, "many");
    assert_eq!(rows.len(), MANY);
    for (group, row) in rows.iter().enumerate() {
        let values = values_in(group, MANY);
        let count = values.len() as f64;
        let mean = values.iter().sum::<usize>() as f64 / count;
        let squares: f64 = values.iter().map(|&n| (n as f64 - mean).powi(2)).sum();
        assert_near(&row[0], squares / (count - 1.0), 1e-12);
        assert_near(&row[1], (squares / count).sqrt() / 8.0, 1e-12);
        assert_eq!(row[2], "-1.0");
    }
}

#[test]
fn percentiles_and_estimates_agree_with_sorting() {
    let folder = table();
    let results = "median(n), percentile_disc(n, 0.9), percentile_approx(n, 0.9), \
        approx_count_distinct(n), median(DISTINCT x)";
    // Small groups are estimated exactly.
    for (key, group_count, tolerance) in [("few", 3, 0.02), ("many", MANY, 0.0)] {
        let rows = invariant_result(&folder, results, key);
        assert_eq!(rows.len(), group_count);
        for (group, row) in rows.iter().enumerate() {
            let mut values = values_in(group, group_count);
            values.sort_unstable();
            let count = values.len();
            let middle = (values[(count - 1) / 2] + values[count / 2]) as f64 / 2.0;
            let high = values[(9 * count).div_ceil(10) - 1] as f64;
            assert_near(&row[0], middle, 0.0);
            assert_near(&row[1], high, 0.0);
            assert_near(&row[2], high, tolerance / 20.0);
            assert_near(&row[3], count as f64, tolerance);
        }
    }
}

#[test]
fn lists_keep_their_types_in_parquet() {
    let folder = Folder::with(&[("t", "k,n\na,007\nb,\na,2.50\n")]);
    let lists = "SELECT collect_list(n) AS cells, collect_set(CAST(n AS INT)) AS numbers \
        FROM t GROUP BY k";
    folder.pipe(&["sql", lists, "-o", "l.parquet"], b"").ok();
    folder
        .pipe(&["sql", "SELECT * FROM 'l.parquet'", "--to", "jsonl"], b"")
        .prints(
            "{\"cells\":[\"007\",\"2.50\"],\"numbers\":[7,3]}\n{\"cells\":[],\"numbers\":[]}\n",
        );
}

#[test]
fn picked_and_joined_values_follow_the_input() {
    let folder = table();
    let results = "first(n), last(n), max_by(n, n % 2), string_agg(n, ' '), \
        string_agg(DISTINCT word, ' '), string_agg(n, ' ' ORDER BY n % 2 DESC)";
    let joined = |words: Vec<String>| words.join(" ");
    for (key, group_count) in [("few", 3), ("many", MANY)] {
        let rows = invariant_result(&folder, results, key);
        assert_eq!(rows.len(), group_count);
        for (group, row) in rows.iter().enumerate() {
            let values = values_in(group, group_count);
            let mut odd_first = values.clone();
            odd_first.sort_by_key(|n| n % 2 == 0);
            let mut seen = std::collections::HashSet::new();
            let new_words = values.iter().filter(|&n| seen.insert(n % 500));
            let expected = [
                values[0].to_string(),
                values[values.len() - 1].to_string(),
                odd_first[0].to_string(),
                joined(values.iter().map(usize::to_string).collect()),
                joined(new_words.map(|n| format!("w{}", n % 500)).collect()),
                joined(odd_first.iter().map(usize::to_string).collect()),
            ];
            assert!(row[..] == expected, "group {group} of {key}");
        }
    }
}

#[cfg(unix)]
#[test]
fn tasks_of_a_cluster_give_the_local_result() {
    let folder = table();
    folder.write("bin/spark-submit", crate::splits::LAUNCHER);
    let query = "SELECT word, stddev(x), corr(x / 7, n), median(n), quantile_disc(x, 0.3), \
        percentile_approx(n, 0.9), approx_count_distinct(n), first(x), last(x), min_by(n, few), \
        string_agg(few, ''), collect_set(few) FROM t GROUP BY ROLLUP (word)";
    let run = format!("mapjoin sql \"{query}\" --to csv::header=no");
    let on_cluster = format!("{run} --engine spark --split-size 500K -o parts && cat parts/part-*");
    let found = folder.shell(&format!(
        "chmod +x bin/*; PATH=\"$PWD/bin:$PATH\" {on_cluster}"
    ));
    assert_eq!(found.ok().out.lines().count(), 501);
    assert!(found.out == folder.shell(&run).ok().out);
}
