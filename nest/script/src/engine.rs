//! The one engine, and a call into a script.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use rhai::packages::{ArithmeticPackage, BasicMathPackage, LogicPackage, Package};
use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, EvalContext, Position, Scope};

use crate::error::Fallible;
use crate::limits::{CALL_DEPTH, SYNTAX_DEPTH, VALUE_BYTES};
use crate::{ScriptError, ant, compile, library, meter, site};

pub(crate) static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    // Rhai's other packages have functions that loop or allocate without bound in one operation.
    ArithmeticPackage::new().register_into_engine(&mut engine);
    BasicMathPackage::new().register_into_engine(&mut engine);
    LogicPackage::new().register_into_engine(&mut engine);
    library::register(&mut engine);
    site::register(&mut engine);
    ant::register(&mut engine);
    engine
        .set_allow_anonymous_fn(false)
        // Its shortcuts would pass over the operators of `library.rs`.
        .set_fast_operators(false)
        // A mistyped field would otherwise be `()`.
        .set_fail_on_invalid_map_property(true)
        .set_max_call_levels(CALL_DEPTH)
        .set_max_expr_depths(SYNTAX_DEPTH, SYNTAX_DEPTH)
        .set_max_string_size(VALUE_BYTES)
        .on_progress(|_| {
            meter::spend(1).err().map(|error| ScriptError::from(error).message.into())
        });
    #[expect(deprecated, reason = "Rhai so marks the hooks that a later release may change")]
    engine.on_var(use_variable).on_parse_token(|token, _, _| compile::check_token(token));
    engine
});

/// A script's top-level constants, which all its functions see.
pub(crate) type Constants = BTreeMap<String, Dynamic>;

/// A script that has passed its checks.
#[derive(Debug, Clone)]
pub(crate) struct Script {
    pub(crate) tree: Arc<AST>,
    pub(crate) constants: Arc<Constants>,
}

impl Script {
    pub(crate) fn defines(&self, function: &str) -> bool {
        self.tree.iter_functions().any(|it| it.name == function)
    }

    /// Calls one of its functions, and tells how many operations that has taken. The arguments are
    /// made, and the result is read, at its cost.
    pub(crate) fn call<T>(
        &self,
        function: &str,
        operations: u64,
        arguments: impl FnOnce() -> Fallible<Vec<Dynamic>>,
        read: impl FnOnce(Dynamic) -> Fallible<T>,
    ) -> (Result<T, ScriptError>, u64) {
        let options = CallFnOptions::new().eval_ast(false).with_tag(self.constants.clone());
        let run = || {
            let (scope, arguments) = (&mut Scope::new(), arguments()?);
            read(ENGINE.call_fn_with_options(options, scope, &self.tree, function, arguments)?)
        };
        // A flaw in Rhai must not let a script take the node down.
        let guarded = || catch_unwind(AssertUnwindSafe(run));
        let (result, spent) = meter::metered(operations, || {
            guarded().unwrap_or_else(|_| Err("the script engine has failed".into()))
        });
        (result.map_err(ScriptError::from), spent)
    }
}

/// Has a variable paid for, and supplies the constants. `index` counts from the top of the scope,
/// and is 0 for a name that the function does not declare.
fn use_variable(name: &str, index: usize, context: EvalContext) -> Fallible<Option<Dynamic>> {
    let scope = context.scope();
    if let Some(value) = scope.get(name).filter(|_| index > 0) {
        meter::spend((scope.len() / 16) as u64)?;
        return meter::pay_for(value).map(|()| None);
    }
    let constants = context.tag().read_lock::<Arc<Constants>>();
    match constants.as_ref().and_then(|all| all.get(name)) {
        Some(value) => meter::paid(value.clone()).map(Some),
        // Left to itself, Rhai would make a pointer of a function's name.
        None => Err(EvalAltResult::ErrorVariableNotFound(name.into(), Position::NONE).into()),
    }
}
