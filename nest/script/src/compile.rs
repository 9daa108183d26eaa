//! From a script's text to a [`Script`], with all the checks that need no run.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

use rhai::{AST, ASTFlags, ASTNode, Expr, FnCallExpr, LexError, Position, Stmt, Token};

use crate::engine::{Constants, ENGINE, Script};
use crate::limits::{CASES, LITERAL_BYTES, SOURCE_BYTES, TOKEN_BYTES};
use crate::{ScriptError, meter};

/// Parts of Rhai that would run code or hold data where the meter does not see it, or that write
/// somewhere.
const FORBIDDEN: [&str; 8] = ["eval", "Fn", "call", "curry", "this", "import", "print", "debug"];

static BUILT_IN: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let names = ENGINE.collect_fn_metadata(None, |it| Some(it.metadata.name.to_string()), true);
    names.into_iter().chain(["type_of".to_owned()]).collect()
});

/// A function by which the node enters a script.
pub(crate) struct EntryPoint {
    pub(crate) name: &'static str,
    pub(crate) parameters: &'static [&'static str],
    pub(crate) is_required: bool,
}

impl fmt::Display for EntryPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`fn {}({})`", self.name, self.parameters.join(", "))
    }
}

/// Compiles a script that must have these entries, and that may not call the `withheld` functions.
pub(crate) fn compile(
    source: &str,
    entries: &[EntryPoint],
    withheld: &[&str],
) -> Result<Script, ScriptError> {
    if source.len() > SOURCE_BYTES {
        let limit = SOURCE_BYTES >> 10;
        return Err(ScriptError::new(format!("the script is longer than {limit} KiB")));
    }
    let tree = ENGINE.compile(source)?;
    let constants = constants(&tree)?;
    let functions = tree.iter_functions().map(|it| it.name).collect();
    Inspection { functions, constants: &constants, withheld, faults: Vec::new() }.run(&tree)?;
    entries.iter().try_for_each(|entry| check_entry(&tree, entry))?;
    Ok(Script { tree: Arc::new(tree), constants: Arc::new(constants) })
}

/// Turns a token that no script may hold into an error.
pub(crate) fn check_token(token: Token) -> Token {
    let length = match &token {
        Token::StringConstant(text) | Token::InterpolatedString(text) => text.len(),
        Token::Identifier(name) => name.len(),
        _ => 0,
    };
    let message = match &token {
        Token::Reserved(word) if FORBIDDEN.contains(&word.as_str()) => {
            format!("`{word}` is not available to scripts")
        }
        // What Rhai does on its way to an error costs nothing, so a run must end with its first.
        Token::Try => "`try` is not available to scripts".to_owned(),
        _ if length > TOKEN_BYTES => format!("a name or a text is longer than {TOKEN_BYTES} bytes"),
        _ => return token,
    };
    Token::LexError(LexError::Runtime(message).into())
}

/// Nothing at the top level is ever run, so anything there but a constant is a mistake.
fn constants(tree: &AST) -> Result<Constants, ScriptError> {
    let constant = |statement: &Stmt| {
        let found = match statement {
            Stmt::Var(it, flags, _) if flags.contains(ASTFlags::CONSTANT) => {
                it.1.get_literal_value(None).map(|value| (it.0.name.to_string(), value))
            }
            _ => None,
        };
        let message = "only functions, and constants with plain values, may stand at the top level";
        found.ok_or_else(|| ScriptError::at(statement.position(), message))
    };
    tree.statements().iter().filter(|it| !it.is_noop()).map(constant).collect()
}

/// Finds the names that mean nothing, which Rhai would notice only on getting there, and what is
/// too large for the one operation that Rhai counts for it.
struct Inspection<'a> {
    functions: BTreeSet<&'a str>,
    constants: &'a Constants,
    withheld: &'a [&'a str],
    faults: Vec<(Position, String)>,
}

impl Inspection<'_> {
    fn run(mut self, tree: &AST) -> Result<(), ScriptError> {
        tree.clone_functions_only().walk(&mut |path| self.visit(path));
        // Functions are walked in the order of their hashes.
        let first = self.faults.into_iter().min();
        first.map_or(Ok(()), |(at, fault)| Err(ScriptError::at(at, fault)))
    }

    /// Returns that the walk goes on.
    fn visit(&mut self, path: &[ASTNode]) -> bool {
        let Some(&node) = path.last() else { return true };
        // Rhai's walk leaves this out.
        if let ASTNode::Stmt(Stmt::BreakLoop(Some(value), ..)) = node {
            value.walk(&mut Vec::new(), &mut |path| self.visit(path));
        }
        self.faults.extend(self.fault(node).map(|fault| (node.position(), fault)));
        true
    }

    fn fault(&self, node: ASTNode) -> Option<String> {
        match node {
            ASTNode::Stmt(Stmt::FnCall(call, _))
            | ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) => {
                self.of_call(call)
            }
            ASTNode::Expr(Expr::Variable(it, None, _)) if it.0.is_none() => {
                let is_known = self.constants.contains_key(it.1.as_str());
                (!is_known).then(|| format!("there is no variable `{}`", it.1))
            }
            ASTNode::Expr(literal @ (Expr::Array(..) | Expr::Map(..))) => {
                let bytes = meter::weight(&literal.get_literal_value(None)?, 0);
                let fault = "this is too large to be written in a function; make it a `const`";
                (bytes.unwrap_or(usize::MAX) > LITERAL_BYTES).then(|| fault.to_owned())
            }
            ASTNode::Stmt(Stmt::Switch(it, _)) if it.1.expressions.len() > CASES => {
                Some(format!("a `switch` has more than {CASES} cases"))
            }
            _ => None,
        }
    }

    fn of_call(&self, call: &FnCallExpr) -> Option<String> {
        match call.name.as_str() {
            name if call.is_operator_call() || self.functions.contains(name) => None,
            name if self.withheld.contains(&name) => Some(format!("only an ant can call `{name}`")),
            name => (!BUILT_IN.contains(name)).then(|| format!("there is no function `{name}`")),
        }
    }
}

fn check_entry(tree: &AST, entry: &EntryPoint) -> Result<(), ScriptError> {
    let EntryPoint { name, parameters, is_required } = *entry;
    let counts = tree.iter_functions().filter(|it| it.name == name).map(|it| it.params.len());
    let counts = Vec::from_iter(counts);
    if counts.contains(&parameters.len()) || (counts.is_empty() && !is_required) {
        return Ok(());
    }
    Err(ScriptError::new(match counts.is_empty() {
        true => format!("the script has no {entry}"),
        false => format!("`{name}` has other parameters than {entry}"),
    }))
}
