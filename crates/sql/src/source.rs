//! The query's text: parsing it, and pointing at places in it.

use std::sync::LazyLock;

use mapjoin_types::{Error, Result};
use regex::Regex;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};
use unicode_width::UnicodeWidthStr;

use crate::binder::DEEPEST;

const LONGEST: usize = 1 << 20;
pub(crate) const MOST_CONNECTIVES: usize = 10_000;

/// The text of a query, with the tokens that errors point at.
pub(crate) struct Source<'q> {
    text: &'q str,
    tokens: Vec<TokenWithSpan>,
}

pub(crate) fn too_deep() -> Error {
    Error::usage(format!("it is nested deeper than the limit of {DEEPEST}")).at("query")
}

fn keyword(token: &TokenWithSpan) -> Option<Keyword> {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.keyword),
        Token::Whitespace(_) => None,
        _ => Some(Keyword::NoKeyword),
    }
}

impl<'q> Source<'q> {
    pub fn parse(text: &'q str) -> Result<(Self, Query)> {
        if text.len() > LONGEST {
            return Err(Error::usage("the query is longer than the limit of 1 MB")
                .fix("put long lists in a file, and use IN (SELECT …)"));
        }
        let mut source = Self {
            text: text.trim_start_matches('\u{feff}'),
            tokens: Vec::new(),
        };
        source.refuse_variables()?;
        let tokens = Tokenizer::new(&GenericDialect, source.text).tokenize_with_location();
        source.tokens =
            tokens.map_err(|error| source.point(Error::usage(error.message), error.location))?;
        source.check_depth()?;

        let parser = Parser::new(&GenericDialect).with_recursion_limit(DEEPEST);
        let mut statements = parser
            .with_tokens_with_locations(source.adapted()?)
            .parse_statements()
            .map_err(|error| source.syntax(error))?;
        match statements.pop() {
            Some(Statement::Query(query)) if statements.is_empty() => Ok((source, *query)),
            None => Err(Error::usage("the query is empty")),
            _ if !statements.is_empty() => Err(source.refuse_word("more than one statement", ";")),
            Some(other) => {
                let word = other
                    .to_string()
                    .split(' ')
                    .next()
                    .unwrap_or_default()
                    .to_owned();
                Err(source
                    .refuse_word(&word, &word)
                    .fix("write a SELECT, and use -o FILE to keep its result"))
            }
        }
    }

    /// The parser's trees are walked and dropped by recursion, and a chain of operators is as deep
    /// as it is long.
    fn check_depth(&self) -> Result<()> {
        let mut outer_chains = Vec::new();
        let mut chain = 0;
        let mut connectives = 0;
        for (token, word) in self
            .tokens
            .iter()
            .filter_map(|token| Some((&token.token, keyword(token)?)))
        {
            match (token, word) {
                (Token::LParen, _) => outer_chains.push(std::mem::take(&mut chain)),
                (Token::RParen, _) => chain = outer_chains.pop().unwrap_or(0),
                (
                    _,
                    Keyword::AND
                    | Keyword::OR
                    | Keyword::UNION
                    | Keyword::INTERSECT
                    | Keyword::EXCEPT,
                ) => (chain, connectives) = (0, connectives + 1),
                (Token::Comma, _) | (_, Keyword::WHEN | Keyword::JOIN) => chain = 0,
                _ => chain += 1,
            }
            if outer_chains.len() > DEEPEST
                || chain + outer_chains.iter().sum::<usize>() > 20 * DEEPEST
            {
                return Err(too_deep());
            }
        }
        if connectives > MOST_CONNECTIVES {
            return Err(Error::usage(format!(
                "the query has more than the limit of {MOST_CONNECTIVES} ANDs and ORs"
            ))
            .fix("use IN, or a join"));
        }
        Ok(())
    }

    /// Hive fills in `${name}` before it parses, also inside strings. Left as it is, it would match
    /// nothing.
    fn refuse_variables(&self) -> Result<()> {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{[\pL_][^{}$\s]*\}").expect("a valid pattern"));
        if !self.text.contains("${") {
            return Ok(());
        }
        // Outside a string it may keep the rest from being tokenized.
        let mut tokens = Vec::new();
        let _ =
            Tokenizer::new(&GenericDialect, self.text).tokenize_with_location_into_buf(&mut tokens);
        let comments = tokens
            .iter()
            .filter(|token| matches!(token.token, Token::Whitespace(_)));
        for (line, text) in (1..).zip(self.text.lines()) {
            for found in VARIABLE.find_iter(text) {
                let location =
                    Location::new(line, text[..found.start()].chars().count() as u64 + 1);
                if comments
                    .clone()
                    .any(|comment| (comment.span.start..comment.span.end).contains(&location))
                {
                    continue;
                }
                let error = Error::usage(format!(
                    "{} is a Hive variable that nothing has filled in",
                    found.as_str()
                ))
                .fix("put its value in the query; for the text itself, write '$' || '{…}'");
                return Err(self.point(error, location));
            }
        }
        Ok(())
    }

    /// Respells what the parser knows only in other dialects. `ASOF [LEFT] JOIN … ON` travels as
    /// `GLOBAL`, whose own meaning we have no use for.
    fn adapted(&self) -> Result<Vec<TokenWithSpan>> {
        let mut tokens = self.tokens.clone();
        let words: Vec<(usize, Keyword)> = tokens
            .iter()
            .enumerate()
            .filter_map(|(at, token)| Some((at, keyword(token)?)))
            .collect();

        for (position, &(at, word)) in words.iter().enumerate() {
            let mut later = words[position + 1..].iter().map(|&(_, word)| word);
            let starts_join = later.clone().take(3).any(|word| word == Keyword::JOIN);
            match (word, &tokens[at].token) {
                // The parser takes these for functions, and tables have columns of these names.
                (
                    Keyword::USER
                    | Keyword::CURRENT_USER
                    | Keyword::SESSION_USER
                    | Keyword::CURRENT_CATALOG,
                    Token::Word(name),
                ) => {
                    tokens[at].token = Token::Word(Word {
                        keyword: Keyword::NoKeyword,
                        ..name.clone()
                    });
                }
                (Keyword::GLOBAL, _) if starts_join => {
                    return Err(self.refuse("GLOBAL", tokens[at].span));
                }
                (Keyword::ASOF, _) if starts_join => {
                    let condition = later.find(|word| {
                        matches!(
                            word,
                            Keyword::MATCH_CONDITION | Keyword::ON | Keyword::USING
                        )
                    });
                    if condition != Some(Keyword::MATCH_CONDITION) {
                        tokens[at].token = Token::make_keyword("GLOBAL");
                    }
                }
                (Keyword::DIV, _)
                    if position > 0
                        && !matches!(
                            words[position - 1].1,
                            Keyword::SELECT | Keyword::BY | Keyword::AS
                        ) =>
                {
                    let is_operand = |token: &Token| {
                        matches!(token, Token::Word(_) | Token::Number(..) | Token::RParen)
                    };
                    if is_operand(&tokens[words[position - 1].0].token)
                        && !matches!(
                            words[position - 1].1,
                            Keyword::WHERE | Keyword::AND | Keyword::OR | Keyword::ON
                        )
                    {
                        tokens[at].token = Token::DuckIntDiv;
                    }
                }
                _ => {}
            }
        }
        Ok(tokens)
    }

    fn syntax(&self, error: ParserError) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            return too_deep();
        };
        let place = message
            .rsplit_once(" at Line: ")
            .and_then(|(cause, place)| {
                let (line, column) = place.split_once(", Column: ")?;
                Some((
                    cause,
                    Location::new(line.parse().ok()?, column.parse().ok()?),
                ))
            });
        let end = self
            .tokens
            .iter()
            .rfind(|token| keyword(token).is_some())
            .map_or(Location::empty(), |token| token.span.end);
        let (cause, location) = place.unwrap_or((&message, end));
        let error = self.point(Error::usage(format!("syntax error: {cause}")), location);
        if cause.contains(['，', '（', '）', '；', '‘', '’', '“', '”']) {
            error.fix("use ASCII punctuation outside strings")
        } else {
            error
        }
    }

    fn point(&self, error: Error, Location { line, column }: Location) -> Error {
        let Some(text) = (line as usize)
            .checked_sub(1)
            .and_then(|line| self.text.lines().nth(line))
        else {
            return error;
        };
        let before = (column as usize).saturating_sub(1);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let shown = |count: usize| -> String {
            text.chars()
                .skip(before.saturating_sub(60))
                .take(count)
                .map(visible)
                .collect()
        };
        let excerpt = format!(
            "    {}\n    {}^",
            shown(110),
            " ".repeat(shown(before.min(60)).width())
        );
        error.in_query(format!("query, line {line}, column {column}"), excerpt)
    }

    /// Points at `span`, unless the error has a place already.
    pub fn at(&self, error: Error, span: Span) -> Error {
        self.point(error, span.start)
    }

    pub fn refuse(&self, what: &str, span: Span) -> Error {
        self.at(Error::usage(format!("{what} is not supported")), span)
    }

    /// For a clause whose place the parser does not keep: points at the first `word`.
    pub fn refuse_word(&self, what: &str, word: &str) -> Error {
        let first = word.split(' ').next().unwrap_or_default();
        let found = self
            .tokens
            .iter()
            .find(|token| token.token.to_string().eq_ignore_ascii_case(first));
        self.refuse(what, found.map_or(Span::empty(), |token| token.span))
    }

    /// Refuses the first clause that is present.
    pub fn forbid(&self, clauses: &[(bool, &str)]) -> Result<()> {
        clauses
            .iter()
            .find(|(present, _)| *present)
            .map_or(Ok(()), |(_, name)| Err(self.refuse_word(name, name)))
    }

    /// The place of the first hint that holds `word`.
    pub fn hint_holding(&self, word: &str) -> Span {
        let holds = |token: &&TokenWithSpan| matches!(&token.token, Token::Whitespace(space) if space.to_string().contains(word));
        self.tokens
            .iter()
            .find(holds)
            .map_or(Span::empty(), |token| token.span)
    }
}
