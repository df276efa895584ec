//! Finds scalar functions by name: for the binder to bind a call, and for a program to evaluate it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::panic::Location;
use std::path::Path;

use mapjoin_plan::{Expr, NamedFunction, TypedExpr};
use mapjoin_types::date::Zone;
use mapjoin_types::{Error, Result, Type};

use super::kernel::{Evaluate, Kernel};

/// An entry of the registry.
pub(super) struct Definition {
    /// What SQL calls it, in lower case. Plans use the first.
    names: &'static [&'static str],
    argument_counts: RangeInclusive<usize>,
    /// What the arguments are cast to. The last type serves for any further ones.
    parameters: &'static [Type],
    binding: Binding,
    evaluation: Evaluation,
    /// The source file that defines it, which tells its family.
    file: &'static str,
}

enum Binding {
    /// It takes its parameters and gives this type.
    Returns(Type),
    Custom(Bind),
    /// Only the bindings of others call it.
    Hidden,
}

enum Evaluation {
    Direct(Evaluate),
    Prepared(Prepare),
    /// Binding has rewritten it in terms of others.
    None,
}

type Bind = fn(&ScalarCall) -> Result<TypedExpr>;
/// Makes a kernel from a call's name and settings, once for a query.
type Prepare = fn(&NamedFunction) -> Result<Box<dyn Kernel>>;

inventory::collect!(Definition);

/// The most arguments, for a function that takes any number.
pub(super) const ANY: usize = usize::MAX;

impl Definition {
    /// A function whose types are always the same. [`Type::Text`] takes any value as it prints.
    ///
    /// Binding checks the number of arguments, and casts each to its parameter's type.
    #[track_caller]
    pub const fn new(
        names: &'static [&'static str],
        parameters: &'static [Type],
        result: Type,
        evaluate: Evaluate,
    ) -> Self {
        Self {
            argument_counts: parameters.len()..=parameters.len(),
            parameters,
            binding: Binding::Returns(result),
            evaluation: Evaluation::Direct(evaluate),
            ..Self::hidden(names)
        }
    }

    /// A function that `bind` turns into an expression, of other functions or of its own kernel.
    #[track_caller]
    pub const fn custom(
        names: &'static [&'static str],
        argument_counts: RangeInclusive<usize>,
        bind: Bind,
    ) -> Self {
        Self {
            argument_counts,
            binding: Binding::Custom(bind),
            ..Self::hidden(names)
        }
    }

    /// A function that SQL cannot call by name.
    #[track_caller]
    pub const fn hidden(names: &'static [&'static str]) -> Self {
        Self {
            names,
            argument_counts: 0..=ANY,
            parameters: &[],
            binding: Binding::Hidden,
            evaluation: Evaluation::None,
            file: Location::caller().file(),
        }
    }

    /// For optional or repeated arguments. [`ANY`] sets no upper limit.
    pub const fn argument_counts(self, argument_counts: RangeInclusive<usize>) -> Self {
        Self {
            argument_counts,
            ..self
        }
    }

    /// Binds calls with `bind`, which may end in [`ScalarCall::returning`] to call the kernel.
    pub const fn bound_by(self, bind: Bind) -> Self {
        let binding = Binding::Custom(bind);
        Self { binding, ..self }
    }

    /// Gives a `custom` or `hidden` function a kernel.
    pub const fn evaluated_by(self, evaluate: Evaluate) -> Self {
        let evaluation = Evaluation::Direct(evaluate);
        Self { evaluation, ..self }
    }

    /// Likewise, for a kernel that is made once for a query, as by compiling a pattern.
    pub const fn prepared_by(self, prepare: Prepare) -> Self {
        let evaluation = Evaluation::Prepared(prepare);
        Self { evaluation, ..self }
    }
}

fn find(name: &str) -> Result<&'static Definition> {
    let mut all = inventory::iter::<Definition>();
    let found = all.find(|definition| definition.names.contains(&name));
    found.ok_or_else(|| unsupported(name))
}

/// All the names that SQL can call, by the module of `functions` that defines them.
pub fn names_by_family() -> BTreeMap<&'static str, BTreeSet<&'static str>> {
    let mut families: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for definition in inventory::iter::<Definition>() {
        if matches!(definition.binding, Binding::Hidden) {
            continue;
        }
        let parts = Path::new(definition.file).iter().rev();
        let module = parts.take_while(|part| *part != "functions").last();
        let family = module.and_then(|module| Path::new(module).file_stem()?.to_str());
        let names = families.entry(family.unwrap_or_default()).or_default();
        names.extend(definition.names);
    }
    families
}

fn unsupported(name: &str) -> Error {
    Error::usage(format!("the function {name} is not supported"))
        .fix("the Functions page of the manual lists those that are")
}

/// Binds a call of a function, by any of its names in lower case.
pub fn bind(name: &str, arguments: &[TypedExpr], zone: &Zone) -> Result<TypedExpr> {
    let definition = find(name)?;
    check_argument_count(name, arguments.len(), &definition.argument_counts)?;
    let call = ScalarCall {
        name,
        arguments,
        zone,
        definition,
    };
    match definition.binding {
        Binding::Returns(result) => Ok(call.returning(result)),
        Binding::Custom(bind) => bind(&call),
        Binding::Hidden => Err(unsupported(name)),
    }
}

pub(super) fn kernel(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    match find(&function.name)?.evaluation {
        Evaluation::Direct(evaluate) => Ok(Box::new(evaluate)),
        Evaluation::Prepared(prepare) => prepare(function),
        Evaluation::None => Err(unsupported(&function.name)),
    }
}

pub fn check_argument_count(
    name: &str,
    count: usize,
    counts: &RangeInclusive<usize>,
) -> Result<()> {
    let least = *counts.start();
    let wanted = match *counts.end() {
        _ if counts.contains(&count) => return Ok(()),
        ANY => format!("at least {least}"),
        most if most == least => least.to_string(),
        most if most == least + 1 => format!("{least} or {most}"),
        most => format!("{least} to {most}"),
    };
    let plural = if wanted.ends_with('1') { "" } else { "s" };
    Err(Error::usage(format!(
        "{name} takes {wanted} argument{plural}"
    )))
}

/// A call in a query, with its arguments bound and counted.
pub(super) struct ScalarCall<'c> {
    /// As the query has it.
    pub name: &'c str,
    pub arguments: &'c [TypedExpr],
    pub zone: &'c Zone,
    definition: &'static Definition,
}

impl<'c> ScalarCall<'c> {
    /// The function, as plans know it.
    pub fn function(&self) -> NamedFunction {
        NamedFunction::new(self.definition.names[0])
    }

    /// The call of its kernel, with the arguments cast to its parameters.
    pub fn returning(&self, result: Type) -> TypedExpr {
        let parameters = self.definition.parameters;
        let input = |(position, argument): (usize, &TypedExpr)| match parameters
            [position.min(parameters.len() - 1)]
        {
            Type::Text => argument.shown(),
            ty => argument.to(ty),
        };
        let inputs: Vec<Expr> = self.arguments.iter().enumerate().map(input).collect();
        TypedExpr::new(self.function().of(inputs), result)
    }

    /// A call of another function.
    pub fn bind(&self, name: &str, arguments: &[TypedExpr]) -> Result<TypedExpr> {
        bind(name, arguments, self.zone)
    }

    /// The text of an argument that must be a literal. `what` names it in the error.
    pub fn literal(&self, position: usize, what: &str) -> Result<&'c str> {
        let text = self.arguments[position].literal();
        text.ok_or_else(|| Error::usage(format!("{what} must be a literal")))
    }

    /// Likewise, for an argument that may be left out.
    pub fn optional_literal(&self, position: usize, what: &str) -> Result<Option<&'c str>> {
        let is_given = position < self.arguments.len();
        is_given.then(|| self.literal(position, what)).transpose()
    }
}

#[test]
fn no_name_is_taken_twice() {
    let mut names = std::collections::HashSet::new();
    for name in inventory::iter::<Definition>().flat_map(|definition| definition.names) {
        assert!(names.insert(name), "{name}");
    }
}
