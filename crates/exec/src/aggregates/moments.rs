//! Variance, standard deviation, covariance and correlation.
//!
//! A state is the sums of the values and of their products. These are exact, or for floats have
//! over twice a float's digits, so the textbook formula loses nothing when it subtracts them.

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use fearless_simd::{Level, dispatch};
use inventory::submit as register;
use mapjoin_plan::{Aggregate, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::number::POWERS_OF_TEN;
use mapjoin_types::{Number, Numbers, Result, ShortNumbers, Type, Vector, is_valid};

use super::exact_sum::ExactSum;
use super::float_sum::FloatSum;
use super::fraction::Fraction;
use super::wire::Reader;
use super::{Accumulator, AggregateCall, Definition, Rows, StateColumn, States};

register!(Definition {
    names: &["var_samp", "variance"],
    bind: Some(bind_variance),
    states: Some(|settings| states::<2>(settings, Statistic::Sample)),
});

register!(Definition {
    names: &["var_pop"],
    bind: Some(bind_variance),
    states: Some(|settings| states::<2>(settings, Statistic::Population)),
});

register!(Definition {
    names: &["stddev_samp", "stddev", "std"],
    bind: Some(bind_variance),
    states: Some(|settings| states::<2>(settings, Statistic::SampleDeviation)),
});

register!(Definition {
    names: &["stddev_pop"],
    bind: Some(bind_variance),
    states: Some(|settings| states::<2>(settings, Statistic::PopulationDeviation)),
});

register!(Definition {
    names: &["covar_samp"],
    bind: Some(bind_pairs),
    states: Some(|settings| states::<3>(settings, Statistic::Sample)),
});

register!(Definition {
    names: &["covar_pop"],
    bind: Some(bind_pairs),
    states: Some(|settings| states::<3>(settings, Statistic::Population)),
});

register!(Definition {
    names: &["corr"],
    bind: Some(bind_pairs),
    states: Some(|settings| states::<5>(settings, Statistic::Correlation)),
});

fn bind_variance(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.only_argument()?;
    bind(call)
}

fn bind_pairs(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(2..=2)?;
    call.refuse_if(call.distinct, "DISTINCT")?;
    bind(call)
}

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    let mut ty = Type::Number;
    for argument in call.arguments {
        if argument.numeric()? == Type::Float {
            ty = Type::Float;
        }
    }
    let mut inputs = Vec::new();
    for argument in call.arguments {
        // Whole numbers are cheaper to make distinct as such.
        let own_type = match ty {
            Type::Float => ty,
            _ => argument.numeric()?,
        };
        inputs.push(call.input(&argument.cast(own_type)));
    }
    let function = call.function().with(Setting::Type(ty));
    let aggregate = Aggregate::of(function, inputs.len()).distinct_if(call.distinct);
    call.add(aggregate, inputs, Type::Float)
}

fn states<const N: usize>(settings: &[Setting], statistic: Statistic) -> Box<dyn StateColumn> {
    match settings {
        [Setting::Type(Type::Float)] => Moments::<FloatSum, N>::column(statistic),
        _ => Moments::<ExactSum, N>::column(statistic),
    }
}

/// A variance is the covariance of a column with itself.
#[derive(Clone, Copy, PartialEq)]
enum Statistic {
    Sample,
    Population,
    SampleDeviation,
    PopulationDeviation,
    Correlation,
}

/// The places of the sums in a state. A variance keeps the first two, and a covariance three.
const XY: usize = 0;
const X: usize = 1;
const Y: usize = 2;
const XX: usize = 3;
const YY: usize = 4;

/// For each sum, which of x, y and 1 it multiplies.
const FACTORS: [[usize; 2]; 5] = [[0, 1], [0, 2], [1, 2], [0, 0], [1, 1]];

struct Sums<S, const N: usize> {
    count: u64,
    sums: [S; N],
}

impl<S: Default, const N: usize> Default for Sums<S, N> {
    fn default() -> Self {
        let sums = std::array::from_fn(|_| S::default());
        Self { count: 0, sums }
    }
}

/// How numbers of one type are summed. What adds returns the bytes that it has allocated.
trait Sum: Default + Send + Sync + 'static {
    const TYPE: Type;

    /// Adds the rows, of which no `x` is NULL.
    fn update<const N: usize>(
        states: &mut [Sums<Self, N>],
        rows: Rows,
        pair: [&Vector; 2],
    ) -> usize;
    fn write(&self, out: &mut Buffer);
    fn merge(&mut self, written: &mut Reader) -> usize;
    /// `None` if it has met an infinity or a NaN.
    fn total(&self) -> Option<Fraction>;
    /// Its units and scale, if it has such.
    fn short(&self) -> Option<(i128, u8)>;
}

impl Sum for ExactSum {
    const TYPE: Type = Type::Number;

    fn update<const N: usize>(
        states: &mut [Sums<Self, N>],
        rows: Rows,
        pair: [&Vector; 2],
    ) -> usize {
        let arrays = pair.map(|vector| vector.as_array().expect("prepared as an array"));
        let mut allocated = 0;
        if let [Some((xs, x_scale)), Some((ys, y_scale))] = arrays.map(ShortNumbers::borrowed) {
            let scales = [x_scale, y_scale, 0];
            let validity = arrays[1].nulls();
            for (row, group) in rows.iter().filter(|&(row, _)| is_valid(validity, row)) {
                let units = [xs[row], ys[row], 1].map(i128::from);
                let state = &mut states[group];
                state.count += 1;
                for (sum, [left, right]) in state.sums.iter_mut().zip(FACTORS) {
                    allocated += sum.add(units[left] * units[right], scales[left] + scales[right]);
                }
            }
            return allocated;
        }
        let [xs, ys] = arrays.map(|array| Numbers::of(array).expect("prepared as numbers"));
        for (row, group) in rows.iter() {
            let (Some(x), Some(y)) = (xs.get(row), ys.get(row)) else {
                continue;
            };
            let factors = [x, y, Number::Exact { units: 1, scale: 0 }];
            let state = &mut states[group];
            state.count += 1;
            for (sum, [left, right]) in state.sums.iter_mut().zip(FACTORS) {
                allocated += sum.add_product(factors[left], factors[right]);
            }
        }
        allocated
    }

    fn write(&self, out: &mut Buffer) {
        self.write(out);
    }

    fn merge(&mut self, written: &mut Reader) -> usize {
        self.merge(written)
    }

    fn total(&self) -> Option<Fraction> {
        Some(self.total())
    }

    fn short(&self) -> Option<(i128, u8)> {
        self.short()
    }
}

impl Sum for FloatSum {
    const TYPE: Type = Type::Float;

    fn update<const N: usize>(
        states: &mut [Sums<Self, N>],
        rows: Rows,
        pair: [&Vector; 2],
    ) -> usize {
        let [xs, ys] = pair.map(Vector::values::<Float64Type>);
        let validity = pair[1].validity();
        dispatch!(Level::new(), _ => for (row, group) in rows.iter() {
            if !is_valid(validity.as_ref(), row) {
                continue;
            }
            let factors = [xs[row], ys[row], 1.0];
            let state = &mut states[group];
            state.count += 1;
            for (place, sum) in state.sums.iter_mut().enumerate() {
                let [left, right] = FACTORS[place].map(|factor| factors[factor]);
                let product = left * right;
                sum.add(product);
                if place != X && place != Y {
                    // What rounding took from the product.
                    sum.add(left.mul_add(right, -product));
                }
            }
        });
        0
    }

    fn write(&self, out: &mut Buffer) {
        out.extend(bytemuck::bytes_of(self));
    }

    fn merge(&mut self, written: &mut Reader) -> usize {
        self.merge(&written.value());
        0
    }

    fn total(&self) -> Option<Fraction> {
        self.fraction()
    }

    fn short(&self) -> Option<(i128, u8)> {
        None
    }
}

impl<S: Sum, const N: usize> Sums<S, N> {
    /// Where the sum of y is. In a variance, y is x.
    const Y: usize = if N > Y { Y } else { X };

    /// The count times the sum of the products of two columns' deviations from their means.
    fn comoment(&self, places: [usize; 3]) -> Option<Fraction> {
        let [products, left, right] = places.map(|place| self.sums[place].total());
        Some(&Fraction::from(self.count) * &products? - &left? * &right?)
    }

    /// `None` is NULL.
    fn covariance(&self, degrees_of_freedom: u64) -> Option<f64> {
        if degrees_of_freedom == 0 {
            return None;
        }
        if let Some(covariance) = self.short_covariance(degrees_of_freedom) {
            return Some(covariance);
        }
        let divisor = &Fraction::from(self.count) * &Fraction::from(degrees_of_freedom);
        match self.comoment([XY, X, Self::Y]) {
            // The squares of tiny floats underflow, which must not make a variance negative.
            Some(comoment) if Self::Y == X && comoment.is_negative() => Some(0.0),
            Some(comoment) => comoment.divided_by(&divisor),
            None => Some(f64::NAN),
        }
    }

    /// The same float without big numbers, where both sides of the division are exact as floats.
    fn short_covariance(&self, degrees_of_freedom: u64) -> Option<f64> {
        let (products, scale) = self.sums[XY].short()?;
        let (left, left_scale) = self.sums[X].short()?;
        let (right, right_scale) = self.sums[Self::Y].short()?;
        let count = i128::from(self.count);
        let comoment = products
            .checked_mul(count)?
            .checked_sub(left.checked_mul(right)?)?;
        let divisor = POWERS_OF_TEN
            .get(usize::from(scale))?
            .checked_mul(count * i128::from(degrees_of_freedom))?;
        let is_exact = |whole: i128| whole.unsigned_abs() < 1 << f64::MANTISSA_DIGITS;
        (scale == left_scale + right_scale && is_exact(comoment) && is_exact(divisor))
            .then(|| comoment as i64 as f64 / divisor as i64 as f64)
    }

    /// NULL if either column is constant.
    fn correlation(&self) -> Option<f64> {
        let comoments = [[XY, X, Y], [XX, X, X], [YY, Y, Y]].map(|places| self.comoment(places));
        let [Some(of_both), Some(of_x), Some(of_y)] = comoments else {
            return Some(f64::NAN);
        };
        let square = (&of_both * &of_both).divided_by(&(&of_x * &of_y))?;
        let sign = if of_both.is_negative() { -1.0 } else { 1.0 };
        Some(sign * square.min(1.0).sqrt())
    }

    fn result(&self, statistic: Statistic) -> Option<f64> {
        let in_sample = self.count.checked_sub(1)?;
        match statistic {
            Statistic::Sample => self.covariance(in_sample),
            Statistic::Population => self.covariance(self.count),
            Statistic::SampleDeviation => self.covariance(in_sample).map(f64::sqrt),
            Statistic::PopulationDeviation => self.covariance(self.count).map(f64::sqrt),
            Statistic::Correlation => self.correlation(),
        }
    }
}

/// It keeps the first `N` sums.
struct Moments<S, const N: usize> {
    statistic: Statistic,
    sums: std::marker::PhantomData<S>,
}

impl<S: Sum, const N: usize> Moments<S, N> {
    fn column(statistic: Statistic) -> Box<dyn StateColumn> {
        let sums = std::marker::PhantomData;
        Self { statistic, sums }.into_column()
    }
}

impl<S: Sum, const N: usize> Accumulator for Moments<S, N> {
    type State = Sums<S, N>;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.to_array_of(S::TYPE, scratch).map(Vector::Flat)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let pair = [&inputs[0], &inputs[inputs.len() - 1]];
        states.heap_bytes += S::update(&mut states.by_group, rows, pair);
        Ok(())
    }

    fn write(&self, state: &Self::State, out: &mut Buffer) {
        if state.count > 0 {
            out.extend(&state.count.to_ne_bytes());
            state.sums.iter().for_each(|sum| sum.write(out));
        }
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let mut written = Reader(written.bytes());
        let state = &mut states.by_group[group];
        state.count += written.value::<u64>();
        for sum in &mut state.sums {
            states.heap_bytes += sum.merge(&mut written);
        }
        Ok(())
    }

    fn finish<'a>(&self, states: &[&'a Self::State], _: &'a Bump) -> Result<Vector<'a>> {
        let results = states.iter().map(|state| state.result(self.statistic));
        Ok(Vector::flat(results.collect::<Float64Array>()))
    }
}
