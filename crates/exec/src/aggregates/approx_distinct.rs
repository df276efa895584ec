//! `approx_count_distinct`: a set of hashes while that is small, and then a HyperLogLog sketch.

use arrow_array::Int64Array;
use inventory::submit as register;
use mapjoin_plan::{Aggregate, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Error, Result, Type, Vector};
use smallvec::SmallVec;
use twox_hash::XxHash64;

use super::wire::Reader;
use super::{Accumulator, AggregateCall, Definition, Rows, States, allocated_bytes};

register!(Definition {
    names: &["approx_count_distinct"],
    bind: Some(bind),
    states: Some(|settings| match *settings {
        [Setting::Number(bits)] => HyperLogLog { bits: bits as u32 }.into_column(),
        _ => unreachable!("binding gives the precision"),
    }),
});

/// The bits of a hash that choose its register, by default and at most.
const PRECISIONS: std::ops::RangeInclusive<i64> = 14..=18;
/// Up to this many hashes are kept, and counted exactly.
const MOST_HASHES: usize = 1024;

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(1..=2)?;
    let bits = match call.arguments.get(1) {
        Some(relative_error) => precision_for(relative_error)?,
        None => *PRECISIONS.start(),
    };
    let value = &call.arguments[0];
    // Repeats change nothing, so `DISTINCT` needs no work.
    let input = call.filtered(&value.as_column(value.group_key()));
    let function = call.function().with(Setting::Number(bits));
    call.add(Aggregate::counting(function, 1), vec![input], Type::Int)
}

fn precision_for(relative_error: &TypedExpr) -> Result<i64> {
    let wanted = relative_error.literal().and_then(|text| text.parse().ok());
    let standard_error = |bits: i64| 1.04 / f64::from(1 << bits).sqrt();
    let is_enough = |&bits: &i64| wanted.is_some_and(|wanted: f64| standard_error(bits) <= wanted);
    PRECISIONS.into_iter().find(is_enough).ok_or_else(|| {
        Error::usage("the relative error must be a literal of at least 0.0021")
            .fix("count(DISTINCT …) is exact")
    })
}

struct HyperLogLog {
    bits: u32,
}

enum Sketch {
    /// In order, and each once.
    Hashes(SmallVec<[u64; 2]>),
    /// For each share of the hashes, one more than the most zeros that any started with.
    Registers(Box<[u8]>),
}

/// The first byte of a written sketch of registers.
const REGISTERS: u8 = 1;

impl Default for Sketch {
    fn default() -> Self {
        Self::Hashes(SmallVec::new())
    }
}

impl HyperLogLog {
    #[inline(always)]
    fn add(&self, states: &mut States<Self>, group: usize, hash: u64) {
        let hashes = match &mut states.by_group[group] {
            Sketch::Registers(registers) => return self.note(registers, hash),
            Sketch::Hashes(hashes) => hashes,
        };
        let Err(place) = hashes.binary_search(&hash) else {
            return;
        };
        if hashes.len() == MOST_HASHES {
            return self.note(self.registers(states, group), hash);
        }
        states.heap_bytes -= allocated_bytes(hashes);
        hashes.insert(place, hash);
        states.heap_bytes += allocated_bytes(hashes);
    }

    #[inline(always)]
    fn note(&self, registers: &mut [u8], hash: u64) {
        let register = &mut registers[(hash >> (u64::BITS - self.bits)) as usize];
        let zeros = (hash << self.bits | 1 << (self.bits - 1)).leading_zeros();
        *register = (*register).max(zeros as u8 + 1);
    }

    /// A group's registers, which are made if it has only hashes.
    fn registers<'s>(&self, states: &'s mut States<Self>, group: usize) -> &'s mut [u8] {
        let sketch = &mut states.by_group[group];
        if let Sketch::Hashes(hashes) = sketch {
            let mut registers = vec![0; 1 << self.bits];
            for &hash in hashes.iter() {
                self.note(&mut registers, hash);
            }
            states.heap_bytes += registers.len() - allocated_bytes(hashes);
            *sketch = Sketch::Registers(registers.into());
        }
        match sketch {
            Sketch::Registers(registers) => registers,
            Sketch::Hashes(_) => unreachable!("they have just been replaced"),
        }
    }

    /// Ertl's estimator, which needs no table of biases. It leaves out his term for registers that
    /// are full, since hashes of 64 bits fill none.
    fn estimate(registers: &[u8]) -> f64 {
        let mut counts = [0u32; u64::BITS as usize];
        for &register in registers {
            counts[usize::from(register)] += 1;
        }
        let size = registers.len() as f64;
        let halve = |sum: f64, &count: &u32| (sum + f64::from(count)) / 2.0;
        let of_used = counts[1..].iter().rfold(0.0, halve);
        let of_empty = size * sigma(f64::from(counts[0]) / size);
        size * size / (2.0 * std::f64::consts::LN_2 * (of_used + of_empty))
    }
}

/// `x + x^2 + 2x^4 + 4x^8 + …`, for an `x` below 1.
fn sigma(x: f64) -> f64 {
    let mut sum = x;
    let mut power = x * x;
    let mut weight = 1.0;
    while sum + weight * power > sum {
        sum += weight * power;
        power *= power;
        weight *= 2.0;
    }
    sum
}

impl Accumulator for HyperLogLog {
    type State = Sketch;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let [Vector::Cells(values)] = inputs else {
            unreachable!("the values have been prepared as cells");
        };
        for (row, group) in rows.iter() {
            // The seed is fixed, so that every run and every machine gives the same estimate.
            self.add(states, group, XxHash64::oneshot(0, values[row].bytes()));
        }
        Ok(())
    }

    fn write(&self, sketch: &Sketch, out: &mut Buffer) {
        let (form, bytes) = match sketch {
            Sketch::Hashes(hashes) => (0, bytemuck::cast_slice(hashes)),
            Sketch::Registers(registers) => (REGISTERS, &registers[..]),
        };
        out.push(form);
        out.extend(bytes);
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let mut written = Reader(written.bytes());
        if written.value::<u8>() == REGISTERS {
            for (ours, &theirs) in self.registers(states, group).iter_mut().zip(written.0) {
                *ours = theirs.max(*ours);
            }
            return Ok(());
        }
        for hash in written.values() {
            self.add(states, group, hash);
        }
        Ok(())
    }

    fn finish<'a>(&self, sketches: &[&'a Sketch], _: &'a Bump) -> Result<Vector<'a>> {
        let counts = sketches.iter().map(|sketch| match sketch {
            Sketch::Hashes(hashes) => hashes.len() as i64,
            Sketch::Registers(registers) => Self::estimate(registers).round() as i64,
        });
        Ok(Vector::flat(Int64Array::from_iter_values(counts)))
    }
}
