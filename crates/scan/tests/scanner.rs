//! The scanner against a slow and plain reader.

mod reference;

use mapjoin_scan::{Buffer, Bump, Cell, Fields, Level, Piece, Quoting, Syntax, unquote};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn syntax() -> impl Strategy<Value = Syntax> {
    let quoting = select(vec![Quoting::Off, Quoting::Strict, Quoting::Lenient]);
    (
        select(vec![",", "\t", " ", "||"]),
        quoting,
        select(vec![b'\n', b'\n', b'\r']),
    )
        .prop_map(|(delimiter, quoting, line_end)| Syntax {
            delimiter: delimiter.into(),
            quoting,
            line_end,
        })
}

/// In these, `,` stands for the delimiter and `\n` for the line end.
fn spell(text: &str, syntax: &Syntax) -> Vec<u8> {
    text.replace(',', &syntax.delimiter)
        .replace('\n', &char::from(syntax.line_end).to_string())
        .into_bytes()
}

const CELLS: &[&str] = &[
    "",
    "a",
    "京东",
    "0123456789abcdefghijklmnopqrstuvwxyz",
    "\"q\"",
    "\"a,b\"",
    "\"x\"\"y\"",
    "\"\"",
    "27\"",
    "{\"k\":\"v\"}",
    "\"1,2\n3,4\n5\"",
    "\"two\nlines\"",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn noise_reads_as_the_reference_says(
        tokens in vec(select(vec!["a", "bcdefghijklm", ",", ",", "\"", "\"", "\n", "\r\n", "\r", " ", "|"]), 0..120),
        syntax in syntax(), width in 1..4usize, step in 1..80usize,
    ) {
        reference::assert_agreement(&spell(&tokens.concat(), &syntax), &syntax, width, step);
    }

    #[test]
    fn tables_read_as_the_reference_says(
        cells in vec(select(CELLS), 0..90), syntax in syntax(), width in 1..5usize, step in 1..200usize,
        line_end in select(vec!["\n", "\r\n", "\n\n"]),
    ) {
        let rows: Vec<String> = cells.chunks(width).map(|row| row.join(",")).collect();
        reference::assert_agreement(&spell(&rows.join(line_end), &syntax), &syntax, width, step);
    }

    /// The SIMD pass takes 2,048 bytes at a time, as vectors of 512.
    #[test]
    fn quotes_carry_over_from_stripe_to_stripe(
        cells in vec(select(CELLS), 0..16), syntax in syntax(), boundary in select(vec![512, 2048]),
        lead in 1..60usize, line_end in select(vec!["\n", "\r\n", "\r \n", "x\n"]),
    ) {
        let rows: Vec<String> = cells.chunks(2).map(|row| row.join(",")).collect();
        let text = format!("a,{}\n{}", "b".repeat(boundary - lead), rows.join(line_end));
        reference::assert_agreement(&spell(&text, &syntax), &syntax, 2, text.len());
    }

    #[test]
    fn what_the_csv_crate_writes_reads_back(rows in vec(vec("[a,\"\n\r 京]{0,9}", 3), 0..30), step in 1..200usize) {
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let syntax = Syntax { delimiter: ",".into(), quoting: Quoting::Strict, line_end: b'\n' };
        let scratch = Bump::new();
        let value = |raw: Vec<u8>| {
            let raw = Cell::copied(&raw, &scratch);
            unquote(raw, &scratch).unwrap_or(raw).to_string()
        };
        let found = reference::scan(&writer.into_inner().unwrap(), &syntax, 3, Level::best(), step);
        let found: Vec<Vec<String>> = found.into_iter().map(|row| row.unwrap().into_iter().map(value).collect()).collect();
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn cells_of_any_length_are_copied_whole(values in vec(proptest::option::of(vec(any::<u8>(), 0..200)), 0..20)) {
        let scratch = Bump::new();
        let cells: Vec<Cell> = values.iter().map(|value| value.as_ref().map_or(Cell::null(), |bytes| Cell::copied(bytes, &scratch))).collect();
        let mut buffer = Buffer::default();
        buffer.push_rows(&[Piece { cells: &cells, after: Cell::copied(b";", &scratch) }], 0..cells.len(), usize::MAX);
        let expected: Vec<u8> = cells.iter().flat_map(|cell| [cell.bytes(), b";"].concat()).collect();
        prop_assert_eq!(&buffer[..], expected);

        buffer.clear();
        buffer.push_records(&[&cells], &mut vec![0; cells.len()]);
        let mut fields = Fields::new(buffer.cell(), 0);
        for value in &values {
            let field = fields.field();
            prop_assert_eq!((!field.is_null()).then(|| field.bytes()), value.as_deref());
        }
        prop_assert!(fields.is_done());
    }
}

#[test]
fn a_stray_quote_in_tab_separated_text_swallows_no_row() {
    let syntax = Syntax {
        delimiter: "\t".into(),
        quoting: Quoting::Lenient,
        line_end: b'\n',
    };
    let count = |text: &str| {
        reference::scan(text.as_bytes(), &syntax, 2, Level::best(), 1)
            .iter()
            .flatten()
            .count()
    };
    assert_eq!(count("a\t\"heavy\nb\ttarp\nc\t12\"\n"), 3);
    assert_eq!(count("a\t\"two\nlines\"\nb\ttarp\n"), 2);
}

#[test]
fn a_marked_row_spans_lines_that_look_like_rows() {
    let syntax = Syntax {
        delimiter: "\t".into(),
        quoting: Quoting::Lenient,
        line_end: b'\n',
    };
    let count = |text: &str, width| {
        reference::scan(text.as_bytes(), &syntax, width, Level::best(), 1).len()
    };
    assert_eq!(count("1\t\"a\n2\tb\"\n", 2), 2);
    assert_eq!(count("\"1\"\t\"a\n2\tb\"\n", 2), 1);
    assert_eq!(count("\"a\r\nb\"\r\n", 1), 2);
    assert_eq!(count("\"a\nb\"\r\n", 1), 1);
}
