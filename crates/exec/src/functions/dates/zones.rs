//! Moves a timestamp from one zone's clock to another's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use inventory::submit as register;
use mapjoin_plan::{NamedFunction, TypedExpr};
use mapjoin_scan::Cell;
use mapjoin_types::date::{DAY, Moment, SECOND, Zone};
use mapjoin_types::{Error, Result, Type, Vector, quoted};

use super::moments::{Moments, timestamp};
use crate::functions::text::text;
use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

register!(Definition::custom(&["from_utc_timestamp"], 2..=2, bind).prepared_by(prepare));
register!(Definition::custom(&["to_utc_timestamp"], 2..=2, bind).prepared_by(prepare));

register!(Definition::custom(&["convert_timezone"], 3..=3, |call| {
    let [from, to, moment] = [0, 1, 2].map(|position| call.arguments[position].clone());
    let in_utc = call.bind("to_utc_timestamp", &[moment, from])?;
    call.bind("from_utc_timestamp", &[in_utc, to])
}));

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let [moment, zone] = [&call.arguments[0], &call.arguments[1]];
    moment.temporal()?;
    if let Some(name) = zone.literal() {
        Zone::named(name)?;
    }
    let moved = call
        .function()
        .of([moment.to(Type::Timestamp), zone.cells()]);
    Ok(TypedExpr::new(moved, Type::Timestamp))
}

struct ChangeClock {
    is_to_utc: bool,
    /// By name. A zone's rules take far longer to load than a batch does to convert.
    zones: Mutex<HashMap<String, Arc<Zone>>>,
}

fn prepare(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(ChangeClock {
        is_to_utc: function.name == "to_utc_timestamp",
        zones: Mutex::default(),
    }))
}

impl ChangeClock {
    /// A NULL's zone is any.
    fn zone(&self, name: Cell) -> Result<Arc<Zone>> {
        let name = if name.is_null() { "UTC" } else { text(name) };
        let mut zones = self.zones.lock().unwrap();
        if let Some(zone) = zones.get(name) {
            return Ok(zone.clone());
        }
        let unknown = |_| Error::data(format!("{} is not a time zone", quoted(name)));
        let zone = Arc::new(Zone::named(name).map_err(unknown)?);
        zones.insert(name.into(), zone.clone());
        Ok(zone)
    }

    /// The zones of a batch, and the position of each row's among them.
    fn zones_of(&self, names: &[Cell]) -> Result<(Vec<Arc<Zone>>, Vec<usize>)> {
        let mut zones = Vec::new();
        let mut positions = Vec::with_capacity(names.len());
        for (row, &name) in names.iter().enumerate() {
            if row == 0 || name != names[row - 1] {
                zones.push(self.zone(name).map_err(|error| error.in_row(row))?);
            }
            positions.push(zones.len() - 1);
        }
        Ok((zones, positions))
    }
}

impl Kernel for ChangeClock {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let (zones, positions) = self.zones_of(arguments.cells(1)?)?;
        Moments::of(arguments)?.moved(|row, day, time| {
            let zone = &zones[positions[row]];
            let micros = timestamp(day, time)?;
            let moved = if self.is_to_utc {
                micros - i64::from(zone.offset_of_clock(micros.div_euclid(SECOND))) * SECOND
            } else {
                let instant = Moment {
                    offset: Some(0),
                    ..Moment::of_ticks(micros, SECOND)
                };
                zone.localize(instant).timestamp()
            };
            timestamp(moved.div_euclid(DAY) as i32, moved.rem_euclid(DAY))
        })
    }
}
