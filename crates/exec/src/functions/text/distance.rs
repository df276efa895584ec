//! `levenshtein`: how many characters must be put in, taken out or replaced.

use inventory::submit as register;
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Result, Vector};

use super::cells::text;
use crate::functions::{Arguments, Definition};

register!(
    Definition::new(&["levenshtein"], &[Text, Text, Int], Int, levenshtein).argument_counts(2..=3)
);

/// A distance beyond the third argument is given as -1.
fn levenshtein<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let lefts = arguments.cells(0)?;
    let rights = arguments.cells(1)?;
    let limits = arguments.optional_integers(2)?;
    arguments.map_to_integers(|row| {
        let distance = strsim::levenshtein(text(lefts[row]), text(rights[row])) as i64;
        match limits {
            Some(limits) if distance > limits[row] => -1,
            _ => distance,
        }
    })
}
