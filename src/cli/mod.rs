//! The command line.

mod args;
mod lookups;
mod summary;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use args::{Cli, Command, Common, EngineArg, PeriodArg, SqlArgs};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use lookups::trimmed;

use crate::{
    Cluster, Cohort, Engine, Error, ErrorKind, Index, Job, Join, KeyComparison, Options, Period,
    Result, Sql, Table,
};

/// `EX_SOFTWARE` of `sysexits.h`.
const BUG: u8 = 70;
const INTERRUPTED: u8 = 130;

/// Returns the exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // A panic is reported as an error, once.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| ()));
    }
    // This fails where a signal is being ignored, as under nohup, and then it should stay so.
    let _ = ctrlc::try_set_handler(|| {
        mapjoin_storage::remove_unfinished_files();
        std::process::exit(INTERRUPTED.into());
    });
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    if let Some(outcome) = mapjoin_cluster::task_main(&arguments) {
        return exit_code(outcome);
    }
    let parsed = Cli::command()
        .try_get_matches_from(arguments.into_iter().map(masked))
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    match parsed {
        Ok((cli, matches)) => exit_code(mapjoin_runtime::catching(|| {
            dispatch(cli.command, &matches)
        })),
        Err(usage) => {
            let _ = usage.print();
            usage.exit_code() as u8
        }
    }
}

fn exit_code(outcome: Result<()>) -> u8 {
    let Err(error) = outcome else { return 0 };
    let code = match error.kind() {
        ErrorKind::Closed => return 0,

        ErrorKind::Usage => 2,
        ErrorKind::Cancelled => INTERRUPTED,
        ErrorKind::Bug => BUG,
        _ => 1,
    };
    let _ = writeln!(io::stderr(), "error: {error}");
    code
}

/// `-::header=no` is standard input, but looks like a flag. Its dash is parsed as a NUL, which no
/// argument can hold.
fn masked(argument: OsString) -> OsString {
    let options = argument.to_str().and_then(|text| text.strip_prefix("-::"));
    options
        .map(|options| format!("\0::{options}").into())
        .unwrap_or(argument)
}

fn unmasked(argument: &str) -> String {
    argument.replace('\0', "-")
}

fn table(names: Vec<String>) -> Table {
    if names.is_empty() {
        "-".into()
    } else {
        Table::of_files(names.iter().map(|name| unmasked(name)))
    }
}

fn dispatch(command: Command, matches: &ArgMatches) -> Result<()> {
    match command {
        Command::Join(args) => {
            let lookups = matches
                .subcommand_matches("join")
                .map_or(Ok(Vec::new()), lookups::from_matches)?;
            run(
                Join {
                    stream: table(args.stream),
                    lookups,
                    filter: args.filter,
                    select: args.select.map(trimmed),
                    sort: trimmed(args.sort),
                }
                .into(),
                args.common,
            )
        }
        Command::Sql(args) => run(sql(&args)?.into(), args.common),
        Command::Cohort(args) => {
            let period = match args.period {
                PeriodArg::Year => Period::Year,
                PeriodArg::Quarter => Period::Quarter,
                PeriodArg::Month => Period::Month,
            };
            let only = trimmed(args.only);
            let converted_from = trimmed(args.converted_from);
            let plain = Cohort::new(table(args.orders), &args.customer, &args.date);
            run(
                Cohort {
                    segment: args.segment,
                    only,
                    converted_from,
                    period,
                    chart: args.chart,
                    ..plain
                }
                .into(),
                args.common,
            )
        }
        Command::Index(args) => {
            let comparison = KeyComparison {
                ignore_case: args.ignore_case,
                trim: args.trim,
                normalize: args.normalize,
                numeric: args.numeric,
                ip: args.ip,
            };
            run(
                Index {
                    table: table(args.table),
                    keys: trimmed(args.on),
                    comparison,
                }
                .into(),
                args.common,
            )
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mapjoin", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Man => Ok(man_page(&mut io::stdout())?),
    }
}

/// One page, with a section for each command.
fn man_page(out: &mut impl Write) -> io::Result<()> {
    let mut command = Cli::command();
    command.build();
    let page = clap_mangen::Man::new(
        command
            .clone()
            .about("join a huge table against small ones")
            .long_about(command.get_about().cloned().unwrap_or_default()),
    );
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    for subcommand in command
        .get_subcommands_mut()
        .filter(|subcommand| subcommand.get_before_help().is_some())
    {
        let help = subcommand.clone().term_width(100).render_help().to_string();
        let lines: Vec<String> = help
            .lines()
            .map(|line| format!("\\&{}", line.replace('\\', "\\e").replace('-', "\\-")))
            .collect();
        writeln!(
            out,
            ".SH \"MAPJOIN {}\"\n.nf\n{}\n.fi",
            subcommand.get_name().to_uppercase(),
            lines.join("\n")
        )?;
    }
    Ok(())
}

fn sql(args: &SqlArgs) -> Result<Sql> {
    let query = args.file.as_deref().map_or_else(
        || Ok(args.query.clone().unwrap_or_default()),
        |path| read_query(path).map_err(|error| error.at(path.display())),
    )?;
    if let (Some(file), Some(output)) = (&args.file, &args.common.output)
        && file.canonicalize().is_ok_and(|file| {
            Path::new(output)
                .canonicalize()
                .is_ok_and(|output| output == file)
        })
    {
        return Err(Error::usage("this output is also an input, as the query")
            .at(output)
            .fix("write to another file"));
    }
    args.tables.iter().try_fold(Sql::new(query), |sql, text| {
        match text
            .split_once('=')
            .filter(|(name, _)| !name.contains([':', '/']))
        {
            Some((name, table)) => Ok(sql.with(name.trim(), table)),
            None => Err(Error::usage(format!("-t {text} gives the table no name"))
                .fix(format!("write -t NAME={text}"))),
        }
    })
}

fn read_query(path: &Path) -> Result<String> {
    use std::io::Read;
    let (file, mut bytes): (Box<dyn Read>, _) = (
        if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(std::fs::File::open(path)?)
        },
        Vec::new(),
    );
    file.take(4 << 20).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(Error::usage("the query's encoding is not UTF-8").fix("save it as UTF-8")),
    }
}

fn run(mut job: Job, common: Common) -> Result<()> {
    let Common {
        output,
        to,
        report,
        quiet,
        delimiter,
        header,
        no_header,
        encoding,
        time_zone,
        bad_rows,
        threads,
        memory,
        temp_dir,
        explain,
        analyze,
        engine,
        engine_arg,
        split_size,
        dry_run,
    } = common;
    let engine = match engine {
        EngineArg::Local if !engine_arg.is_empty() => {
            return Err(Error::usage("--engine-arg is for a cluster")
                .fix("add --engine hadoop or --engine spark"));
        }
        EngineArg::Local => None,
        EngineArg::Hadoop => Some(Engine::Hadoop),
        EngineArg::Spark => Some(Engine::Spark),
    };
    let cluster = engine.map(|engine| {
        let mut cluster = Cluster::new(engine);
        cluster.arguments = engine_arg;
        cluster.split_size = split_size;
        cluster.shows_log = !quiet && io::stderr().is_terminal();
        cluster
    });
    let header = (header || no_header).then_some(header);
    job.options = Options {
        delimiter,
        header,
        encoding,
        time_zone,
        to,
        threads,
        memory,
        temp_dir,
        bad_rows,
        report,
        cluster,
        analyze,
        ..Options::default()
    };
    let path = output.as_deref().unwrap_or("-");
    if explain || dry_run {
        return Ok(io::stdout().write_all(
            if explain {
                job.explain(path)
            } else {
                job.dry_run(path)
            }?
            .as_bytes(),
        )?);
    }
    let is_watched = io::stderr().is_terminal() && !quiet;
    // A bar would be drawn across rows that go to the same terminal.
    let has_room = engine.is_none() && (path != "-" || !io::stdout().is_terminal());
    let report = if is_watched && has_room {
        summary::with_progress(&job.control, || job.write(path))
    } else {
        job.write(path)
    }?;
    mapjoin_cluster::print_counters(&report);
    if let Some(analysis) = &report.analysis {
        let _ = write!(io::stderr(), "{analysis}");
    }
    for line in summary::lines(&report, is_watched)
        .into_iter()
        .filter(|_| !quiet)
    {
        let _ = writeln!(io::stderr(), "{line}");
    }
    Ok(())
}
