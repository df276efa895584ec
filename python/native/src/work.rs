//! Python's dictionaries as mapjoin's work.

use std::path::PathBuf;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use mapjoin::{
    Cluster, Cohort, Engine, Error, Index, Job, Join, KeyComparison, Kind, Period, Result, Sql,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::raised;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Table(mapjoin::Table);

#[pymethods]
impl Table {
    #[staticmethod]
    fn of_files(names: Vec<String>) -> Self {
        Self(mapjoin::Table::of_files(names))
    }

    #[staticmethod]
    #[allow(unsafe_code)]
    fn of_stream(name: &str, capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream. This moves it out, and marks it
        // as released.
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
        Ok(Self(mapjoin::Table::of_batches(
            name,
            reader.map_err(|error| raised(error.into()))?,
        )))
    }
}

fn one_of<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> Result<T> {
    let names: Vec<&str> = known.iter().map(|(name, _)| *name).collect();
    let found = known
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| *value);
    found.ok_or_else(|| Error::usage(format!("{what} is one of {}", names.join(", "))))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Flags {
    ignore_case: bool,
    trim: bool,
    normalize: bool,
    numeric: bool,
    ip: bool,
}

fn comparison(flags: Flags) -> KeyComparison {
    let mut comparison = KeyComparison::default();
    comparison.ignore_case = flags.ignore_case;
    comparison.trim = flags.trim;
    comparison.normalize = flags.normalize;
    comparison.numeric = flags.numeric;
    comparison.ip = flags.ip;
    comparison
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Lookup {
    kind: String,
    table: Table,
    keys: Vec<(String, String)>,
    asof: Option<(String, String)>,
    between: Option<(String, String, String)>,
    take: Option<Vec<String>>,
    fill: Option<String>,
    duplicates: String,
    flags: Flags,
    unmatched: Option<String>,
}

impl Lookup {
    fn converted(self) -> Result<mapjoin::Lookup> {
        let mut lookup =
            mapjoin::Lookup::new(one_of("a join", &self.kind, &Kind::NAMED)?, self.table.0);
        lookup.keys = self.keys;
        lookup.asof = self.asof;
        lookup.between = self.between;
        lookup.take = self.take;
        lookup.fill = self.fill;
        lookup.unmatched = self.unmatched;
        lookup.duplicates = self.duplicates.parse()?;
        lookup.comparison = comparison(self.flags);
        Ok(lookup)
    }
}

/// `work` has the command's name, and the fields of its type under their own names.
pub(crate) fn job(work: &Bound<PyAny>) -> PyResult<Job> {
    macro_rules! item {
        ($name:ident $(: $type:ty)?) => {
            work.get_item(stringify!($name))?.extract$(::<$type>)?()?
        };
    }
    Ok(match item!(command: String).as_str() {
        "join" => {
            let mut join = Join::new(item!(stream: Table).0);
            let lookups = item!(lookups: Vec<Lookup>)
                .into_iter()
                .map(Lookup::converted);
            join.lookups = lookups.collect::<Result<_>>().map_err(raised)?;
            join.filter = item!(filter);
            join.select = item!(select);
            join.sort = item!(sort);
            join.into()
        }
        "sql" => {
            let tables = item!(tables: Vec<(String, Table)>).into_iter();
            tables
                .fold(Sql::new(item!(query: String)), |sql, (name, table)| {
                    sql.with(&name, table.0)
                })
                .into()
        }
        "cohort" => {
            let mut cohort = Cohort::new(
                item!(orders: Table).0,
                &item!(customer: String),
                &item!(date: String),
            );
            cohort.segment = item!(segment);
            cohort.only = item!(only);
            cohort.converted_from = item!(converted_from);
            cohort.chart = item!(chart);
            let periods = [
                ("year", Period::Year),
                ("quarter", Period::Quarter),
                ("month", Period::Month),
            ];
            cohort.period = one_of("period", &item!(period: String), &periods).map_err(raised)?;
            cohort.into()
        }
        _ => {
            let mut index = Index::new(item!(table: Table).0, item!(keys: Vec<String>));
            index.comparison = comparison(item!(flags));
            index.into()
        }
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    delimiter: Option<String>,
    header: Option<bool>,
    encoding: Option<String>,
    time_zone: Option<String>,
    to: Option<String>,
    threads: Option<usize>,
    memory: Option<String>,
    temp_dir: Option<PathBuf>,
    bad_rows: Option<String>,
    engine: String,
    engine_args: Vec<String>,
}

impl Options {
    pub fn converted(self) -> Result<mapjoin::Options> {
        let mut options = mapjoin::Options::default();
        options.delimiter = self.delimiter;
        options.header = self.header;
        options.encoding = self.encoding;
        options.to = self.to;
        options.threads = self.threads;
        options.temp_dir = self.temp_dir;
        options.bad_rows = self.bad_rows;
        options.memory = self
            .memory
            .as_deref()
            .map(mapjoin::parse_size)
            .transpose()?;
        options.time_zone = self.time_zone;
        let engines = [
            ("local", None),
            ("hadoop", Some(Engine::Hadoop)),
            ("spark", Some(Engine::Spark)),
        ];
        options.cluster = one_of("engine", &self.engine, &engines)?.map(|engine| {
            let mut cluster = Cluster::new(engine);
            cluster.arguments = self.engine_args;
            cluster
        });
        Ok(options)
    }
}
