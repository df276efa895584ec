//! Takes an order key and a value, and keeps the value with the least key. This is `min` and `max`
//! of text, which must come out as it was spelt.

use inventory::submit as register;
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Result, TextBuilder, Vector};
use smallvec::SmallVec;

use super::{Accumulator, Definition, Rows, States, allocated_bytes};

register!(Definition {
    names: &["first in order"],
    bind: None,
    states: Some(|_| Least.into_column()),
});

struct Least;

/// The bytes of a key and its value that need no allocation.
const INLINE: usize = 32;

/// The least key so far, and its value. Of values with equal keys, the least bytes win.
struct Winner {
    /// The key's first bytes, which turn most rows away.
    head: u128,
    /// `None` until there is a winner.
    key_len: Option<u32>,
    key_and_value: SmallVec<[u8; INLINE]>,
}

impl Default for Winner {
    fn default() -> Self {
        Self {
            head: u128::MAX,
            key_len: None,
            key_and_value: SmallVec::new(),
        }
    }
}

impl Winner {
    fn key_and_value(&self) -> Option<(&[u8], &[u8])> {
        Some(self.key_and_value.split_at(self.key_len? as usize))
    }
}

#[inline(always)]
fn challenge(states: &mut States<Least>, group: usize, key: Cell, value: Cell) {
    let winner = &mut states.by_group[group];
    let head = key.head().swap_bytes();
    let is_beaten = |held| (key.bytes(), value.bytes()) >= held;
    if head > winner.head || (head == winner.head && winner.key_and_value().is_some_and(is_beaten))
    {
        return;
    }
    states.heap_bytes -= allocated_bytes(&winner.key_and_value);
    winner.head = head;
    winner.key_len = Some(key.len() as u32);
    let len = key.len() + value.len();
    winner.key_and_value = if len <= INLINE {
        // Copies of a fixed size, with no call and no branch.
        let mut bytes = [0; 2 * INLINE];
        bytes[..INLINE].copy_from_slice(&key.window::<INLINE>(0));
        bytes[key.len()..][..INLINE].copy_from_slice(&value.window::<INLINE>(0));
        SmallVec::from_buf_and_len(std::array::from_fn(|at| bytes[at]), len)
    } else {
        [key.bytes(), value.bytes()].concat().into()
    };
    states.heap_bytes += allocated_bytes(&winner.key_and_value);
}

impl Accumulator for Least {
    type State = Winner;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let [Vector::Cells(keys), Vector::Cells(values)] = inputs else {
            unreachable!("a key and a value have been prepared as cells");
        };
        for (row, group) in rows.iter() {
            let value = if values[row].is_null() {
                NULL.cell()
            } else {
                values[row]
            };
            challenge(states, group, keys[row], value);
        }
        Ok(())
    }

    fn write(&self, winner: &Winner, out: &mut Buffer) {
        if let Some(key_len) = winner.key_len {
            out.extend(&key_len.to_le_bytes());
            out.extend(&winner.key_and_value);
        }
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let key_start = size_of::<u32>();
        let key_end = key_start + u32::from_le_bytes(written.window(0)) as usize;
        let key = written.slice(key_start, key_end);
        challenge(states, group, key, written.slice(key_end, written.len()));
        Ok(())
    }

    fn finish<'a>(&self, winners: &[&'a Winner], scratch: &'a Bump) -> Result<Vector<'a>> {
        let mut values = TextBuilder::new(winners.len());
        for winner in winners {
            match winner.key_and_value() {
                Some((_, value)) if value != &NULL[..] => {
                    values.bytes.extend(value);
                    values.end();
                }
                _ => values.null(),
            }
        }
        Ok(Vector::Cells(values.finish(scratch)))
    }
}

/// Stands for a NULL value. It is not UTF-8, so no other value is this.
static NULL: std::sync::LazyLock<Buffer> = std::sync::LazyLock::new(|| b"\xff"[..].into());
