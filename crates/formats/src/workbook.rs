//! Turns a sheet of an Excel workbook into CSV, so that titles, headers and blank rows follow the rules for text.

use std::io::{Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetVisible, Xlsx};
use mapjoin_values::{Error, Result, list_of, quoted};

use crate::names::find_name;
use crate::storage::StoredFile;

/// One far-off cell widens every row, so the text can be much larger than the workbook.
const LARGEST_TEXT: usize = 2 << 30;

/// Returns the sheet's text, and a note if there were other sheets to choose from.
pub(crate) fn to_csv(file: &StoredFile, sheet: Option<&str>) -> Result<(Vec<u8>, Option<String>)> {
    let damaged = |error| {
        Error::data(format!("it cannot be read as an .xlsx workbook ({error})"))
            .fix("if it is a zip archive, unpack it first")
    };
    let mut bytes = Vec::new();
    file.reader(true)?.read_to_end(&mut bytes)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let sheets =
        book.sheets_metadata().iter().filter(|found| sheet.is_some() || found.visible == SheetVisible::Visible);
    let names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let all = list_of(names.iter().map(quoted));
    let chosen = sheet.map_or(Some(0), |wanted| find_name(names.iter().map(String::as_str), wanted).first().copied());
    let Some(name) = chosen.and_then(|position| names.get(position)) else {
        return Err(Error::usage(format!("it has no sheet {}", quoted(sheet.unwrap_or_default())))
            .fix(format!("its sheets are {all}")));
    };
    let note = (sheet.is_none() && names.len() > 1)
        .then(|| format!("read the first of the sheets {all}; ::sheet=NAME picks another"));

    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    let code = |style: &calamine::Style| {
        style.number_format.as_ref().map_or(String::new(), |format| format.format_code.clone())
    };
    let formats: Vec<String> = reader.styles().iter().map(code).collect();
    let mut cells = Vec::new();
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
        let text = shown(cell.get_value(), formats.get(style).map_or("", String::as_str));
        if !text.is_empty() {
            cells.push((cell.get_position(), text));
        }
    }
    cells.sort_by_key(|(position, _)| *position);
    cells.dedup_by_key(|(position, _)| *position);
    let columns = || cells.iter().map(|((_, column), _)| *column);
    let (left, right) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
    let (mut text, mut lines) = (Vec::new(), 0);
    for row in cells.chunk_by(|one, other| one.0.0 == other.0.0) {
        let pad = |text: &mut Vec<u8>, byte, count: u32| {
            let len = Some(text.len() + count as usize).filter(|&len| len <= LARGEST_TEXT);
            len.map(|len| text.resize(len, byte))
                .ok_or_else(|| Error::data("the sheet is larger than the limit of 2 GB as text"))
        };
        pad(&mut text, b'\n', row[0].0.0 - lines)?;
        let mut reached = left;
        for ((_, column), cell) in row {
            pad(&mut text, b',', column - std::mem::replace(&mut reached, *column))?;
            if cell.contains([',', '"', '\n', '\r']) {
                text.extend(format!("\"{}\"", cell.replace('"', "\"\"")).bytes());
            } else {
                text.extend(cell.bytes());
            }
        }
        pad(&mut text, b',', right - reached)?;
        lines = row[0].0.0;
    }
    text.push(b'\n');
    Ok((text, note))
}

fn shown(value: &DataRef, format: &str) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number_shown(*number as f64, format),
        DataRef::Float(number) => number_shown(*number, format),
        DataRef::SharedString(text) => text.to_string(),
        DataRef::String(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::DateTimeIso(text) => text.trim_end_matches("T00:00:00").replace('T', " "),
        DataRef::Bool(value) => if *value { "TRUE" } else { "FALSE" }.into(),
        DataRef::DateTime(moment) => moment_shown(moment, format),
        DataRef::Error(error) => error.to_string(),
    }
}

/// Keeps the zeros that a format such as `00000` or `0.00` adds, but never rounds and never adds a sign of currency.
fn number_shown(number: f64, format: &str) -> String {
    // Excel shows 15 digits, which hides the noise in `0.1 + 0.2`. Whole numbers keep every digit.
    let rounded = if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
    let plain = rounded.to_string();
    let (sign, digits) = plain.split_at(usize::from(plain.starts_with('-')));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let pattern = format.split(';').next().unwrap_or_default().replace(['\\', '"'], "");
    let pattern = pattern.trim_end_matches(['_', ')', ' ']);
    let zeros = |text: &str| text.matches('0').count();
    if pattern.contains(['%', 'E', 'e', '/']) {
        return plain;
    }
    if let Some((_, places)) = pattern.split_once('.').filter(|(_, places)| zeros(places) > fraction.len()) {
        return format!("{sign}{whole}.{fraction:0<width$}", width = zeros(places));
    }
    // An id such as `000-0000` or `"A"0000`.
    if sign.is_empty()
        && fraction.is_empty()
        && zeros(pattern) > 1
        && !pattern.contains(['.', ',', '#', '[', '?', '*', '_'])
    {
        let padded = format!("{whole:0>width$}", width = zeros(pattern));
        let (first, rest) = padded.split_at(padded.len() + 1 - zeros(pattern));
        let digits = [first].into_iter().chain(rest.matches(|_| true)).chain([""]);
        return pattern.split('0').zip(digits).flat_map(|(literal, digit)| [literal, digit]).collect();
    }
    plain
}

/// Dates are spelt year first, whatever the locale, with the time of day if there is one or the format shows it.
fn moment_shown(moment: &ExcelDateTime, format: &str) -> String {
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let fraction = if milli > 0 { format!(".{milli:03}") } else { String::new() };
    if moment.is_duration() {
        let seconds = (moment.as_f64() * 86_400.0).round() as i64;
        let (sign, seconds) = (if seconds < 0 { "-" } else { "" }, seconds.abs());
        return format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (date, time) =
        (format!("{year:04}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}{fraction}"));
    match moment.as_f64() {
        days if days < 1.0 => time,
        days if days.fract() == 0.0 && !format.contains(':') => date,
        _ => format!("{date} {time}"),
    }
}
