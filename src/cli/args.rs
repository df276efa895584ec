//! What users type.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{Duplicates, parse_size};

const TABLES: &str = "\
A table is a file, a folder, a glob, - for standard input, or an hdfs:// or s3:// URL, followed by
any number of ::option=value:
  format     csv, tsv, hive, json, jsonl, parquet, xlsx   header   yes, no
  delimiter  comma, tab, space, whitespace, any string    columns  id,item,price
  encoding   gbk, big5, utf-16le, ...                     types    price:decimal,zip:text
  quote=no  escape=backslash  null=NA  skip=2  footer=1  comment=#  sheet=Q1  decimal=comma  dates=%d/%m/%Y
Compressed files are read as they are, and a zip archive like a folder.
A table whose columns you name has a header. One whose columns you only number has none.";

#[derive(Parser)]
#[command(
    name = "mapjoin",
    version,
    max_term_width = 110,
    disable_help_subcommand = true
)]
#[command(about = "\
Examples:
  mapjoin join order.txt --inner brand.txt --on 1
  mapjoin sql \"SELECT name, sum(price) FROM 'orders.csv' JOIN 'brands.csv' USING (id) GROUP BY 1\"
  mapjoin cohort orders.tsv --customer cust_id --date day --segment dept

Joins a huge table against small ones. The small ones, the lookups, are held in memory.
The big one, the stream, is read once, and its rows leave in the order they came.")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Stream a table past one or more lookups
    #[command(after_help = TABLES, before_help = "\
Examples:
  mapjoin join order.txt --inner brand.txt --on 1
  mapjoin join sales-*.csv.gz --left stores.csv --on store_id=id --take name,region \\
                              --anti blocked.txt --on customer=1 -o enriched.parquet
  zcat access.gz | mapjoin join --left geo.csv --between ip=first,last --ip

The positional tables stream, and may be of any size. The table after --inner, --left, --right, --full,
--semi or --anti is a lookup, held in memory; the options that follow it belong to it.")]
    Join(Box<JoinArgs>),

    /// Run a query: joins, subqueries, aggregates and sorting
    #[command(after_help = TABLES, before_help = "\
Examples:
  mapjoin sql \"SELECT b.name, sum(o.price) FROM 'orders.csv' o JOIN b USING (id) GROUP BY 1\" -t b=brand.xlsx
  mapjoin sql -f job.sql -t orders=warehouse/orders

The biggest table streams and the others are held in memory, unless /*+ MAPJOIN(b) */ names those.")]
    Sql(Box<SqlArgs>),

    /// Count each period's returning, switched, converted and new customers
    #[command(after_help = TABLES, before_help = "\
Examples:
  mapjoin cohort orders.tsv --customer cust_id --date day
  mapjoin cohort orders.tsv --customer cust_id --date day --segment dept \\
      --only 服装,鞋靴 --converted-from 图书 --chart cohorts.svg

The log streams. Memory holds who bought where in each period, and spills if it must.")]
    Cohort(Box<CohortArgs>),

    /// Build a lookup once, as an .mjx file that is mapped instead of loaded
    #[command(after_help = TABLES, before_help = "\
Examples:
  mapjoin index customers.csv --on id -o customers.mjx
  mapjoin join today.csv --left customers.mjx --on customer_id=id

The table need not fit in memory.")]
    Index(Box<IndexArgs>),

    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },

    /// Print the manual page
    Man,
}

#[derive(Args)]
pub(super) struct JoinArgs {
    /// The big table [default: standard input]
    #[arg(value_name = "STREAM")]
    pub stream: Vec<String>,

    /// Keep the rows that match
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    inner: Vec<String>,
    /// Keep every row of the stream
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    left: Vec<String>,
    /// Keep every row of the lookup; its unmatched ones come last
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    right: Vec<String>,
    /// Keep every row of both
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    full: Vec<String>,
    /// Keep the rows that match, once each, and add no columns
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    semi: Vec<String>,
    /// Keep the rows that do not match
    #[arg(long, value_name = "TABLE", help_heading = "Lookups")]
    anti: Vec<String>,

    /// The keys: id, cust=id, year,cust=1,2 or stores.country=code
    #[arg(long, value_name = "KEYS[=KEYS]", help_heading = "After a lookup")]
    on: Vec<String>,
    /// Match the latest row at or before the stream's value
    #[arg(long, value_name = "COL=COL", help_heading = "After a lookup")]
    asof: Vec<String>,
    /// Match the rows whose closed range holds the stream's value
    #[arg(long, value_name = "COL=LOW,HIGH", help_heading = "After a lookup")]
    between: Vec<String>,
    /// The columns to append [default: all but the keys]
    #[arg(long, value_name = "COLS", help_heading = "After a lookup")]
    take: Vec<String>,
    /// What stands in for a missing match
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "After a lookup"
    )]
    fill: Vec<String>,
    /// Which rows of a repeated key match [default: all]
    #[arg(long, value_name = "WHICH", help_heading = "After a lookup")]
    duplicates: Vec<Duplicates>,
    /// Keys match whatever their case
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "",
        help_heading = "After a lookup"
    )]
    ignore_case: Vec<String>,
    /// Keys match whatever space is at their ends
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "",
        help_heading = "After a lookup"
    )]
    trim: Vec<String>,
    /// Keys match in any Unicode form: full-width characters, decomposed accents
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "",
        help_heading = "After a lookup"
    )]
    normalize: Vec<String>,
    /// Keys match as exact numbers: 007 is 7.0
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "",
        help_heading = "After a lookup"
    )]
    numeric: Vec<String>,
    /// Keys or ranges are IPv4 or IPv6 addresses
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "",
        help_heading = "After a lookup"
    )]
    ip: Vec<String>,
    /// Also write the stream's rows that found no match
    #[arg(long, value_name = "FILE", help_heading = "After a lookup")]
    unmatched: Vec<String>,

    /// Keep the joined rows for which a SQL condition holds: "price > 100 AND brand.name <> 'x'"
    #[arg(
        long = "where",
        value_name = "EXPR",
        allow_hyphen_values = true,
        help_heading = "Output"
    )]
    pub filter: Option<String>,
    /// The result's columns, in order: 1,brand.2,price
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Output"
    )]
    pub select: Option<Vec<String>>,
    /// Sort stably by these columns: region,price:desc
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Output"
    )]
    pub sort: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub(super) struct SqlArgs {
    /// One SELECT
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    pub query: Option<String>,
    /// Read the query from a file, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Name a table for the query
    #[arg(short, long = "table", value_name = "NAME=TABLE")]
    pub tables: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum PeriodArg {
    Year,
    Quarter,
    Month,
}

#[derive(Args)]
pub(super) struct CohortArgs {
    /// The order log [default: standard input]
    #[arg(value_name = "ORDERS")]
    pub orders: Vec<String>,
    /// The column that says who bought
    #[arg(long, value_name = "COL")]
    pub customer: String,
    /// The column that says when
    #[arg(long, value_name = "COL")]
    pub date: String,
    /// The column that says where, such as the department
    #[arg(long, value_name = "COL")]
    pub segment: Option<String>,
    /// The segments to report [default: all but the --converted-from ones]
    #[arg(long, value_name = "SEGMENTS", value_delimiter = ',')]
    pub only: Vec<String>,
    /// The segments whose customers count as converted [default: all that are not reported]
    #[arg(long, value_name = "SEGMENTS", value_delimiter = ',')]
    pub converted_from: Vec<String>,
    /// How long a period is
    #[arg(long, value_enum, default_value = "year")]
    pub period: PeriodArg,
    /// Also draw the result as stacked bars
    #[arg(long, value_name = "FILE.svg")]
    pub chart: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub(super) struct IndexArgs {
    /// The table to index [default: standard input]
    #[arg(value_name = "TABLE")]
    pub table: Vec<String>,
    /// Its key columns
    #[arg(long, value_name = "KEYS", value_delimiter = ',', required = true)]
    pub on: Vec<String>,
    /// For joins with --ignore-case
    #[arg(long)]
    pub ignore_case: bool,
    /// For joins with --trim
    #[arg(long)]
    pub trim: bool,
    /// For joins with --normalize
    #[arg(long)]
    pub normalize: bool,
    /// For joins with --numeric
    #[arg(long)]
    pub numeric: bool,
    /// For joins with --ip
    #[arg(long)]
    pub ip: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub(super) struct Common {
    /// Write a file, which appears only when complete [default: standard output]
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<String>,
    /// csv, tsv, hive, json, jsonl, parquet or xlsx, with options such as ::encoding=gbk or ::bom=yes [default: as -o ends, or as the stream is]
    #[arg(long, value_name = "FORMAT", help_heading = "Output")]
    pub to: Option<String>,
    /// Write the summary's figures as JSON
    #[arg(long, value_name = "FILE.json", help_heading = "Output")]
    pub report: Option<String>,
    /// Say nothing but errors
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    /// The delimiter of every text input [default: from its content]
    #[arg(
        short,
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "Input"
    )]
    pub delimiter: Option<String>,
    /// Every text input has a header
    #[arg(long, conflicts_with = "no_header", help_heading = "Input")]
    pub header: bool,
    /// No text input has a header
    #[arg(long, help_heading = "Input")]
    pub no_header: bool,
    /// The encoding of every text input [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL", help_heading = "Input")]
    pub encoding: Option<String>,
    /// The zone that instants are read in, such as Asia/Shanghai [default: the machine's]
    #[arg(
        long,
        value_name = "NAME",
        allow_hyphen_values = true,
        help_heading = "Input"
    )]
    pub time_zone: Option<String>,
    /// Set malformed rows aside here and go on
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub bad_rows: Option<String>,

    /// How many threads to use [default: one a core]
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub threads: Option<usize>,
    /// Spill to disk past this, such as 4G [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Running")]
    pub memory: Option<u64>,
    /// Where to spill [default: the system's]
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub temp_dir: Option<PathBuf>,
    /// Print how the tables would be read and joined, and stop
    #[arg(long, help_heading = "Running")]
    pub explain: bool,
    /// Run, and then print the plan with each step's rows and time to standard error
    #[arg(long, help_heading = "Running", conflicts_with_all = ["explain", "dry_run"])]
    pub analyze: bool,

    /// Where to run. On a cluster, -o names a new folder for the parts
    #[arg(long, value_enum, default_value = "local", help_heading = "Clusters")]
    pub engine: EngineArg,
    /// An argument for mapred streaming or spark-submit; repeat it for more
    #[arg(
        long,
        value_name = "ARG",
        allow_hyphen_values = true,
        help_heading = "Clusters"
    )]
    pub engine_arg: Vec<String>,
    /// How much of the stream one task reads [default: 256M, or more for a huge table]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Clusters")]
    pub split_size: Option<u64>,
    /// Print the command that would start the cluster job, and stop
    #[arg(long, help_heading = "Clusters")]
    pub dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum EngineArg {
    Local,
    Hadoop,
    Spark,
}
