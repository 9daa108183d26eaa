//! A task's values as environment variables.

use std::collections::BTreeSet;
use std::iter;

use super::{Action, Result, ValidationError, template};

/// The variables that say how programs, libraries and modules are found or loaded, apart from the
/// dynamic linker's.
const CONTROL_LOADING: &str = "\
    PATH HOME BASH_ENV BASHOPTS SHELLOPTS CDPATH FPATH IFS ZDOTDIR GCONV_PATH GLIBC_TUNABLES \
    LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH COMPILER_PATH GCC_EXEC_PREFIX \
    PKG_CONFIG_PATH MODULEPATH PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONUSERBASE \
    PYTHONNOUSERSITE PYTHONSAFEPATH PYTHONPLATLIBDIR VIRTUAL_ENV CONDA_PREFIX PERLLIB PERL5LIB \
    PERL5OPT RUBYLIB RUBYOPT RUBYPATH GEM_HOME GEM_PATH NODE_PATH NODE_OPTIONS CLASSPATH JAVA_HOME \
    JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS R_HOME R_LIBS R_LIBS_USER R_LIBS_SITE \
    R_PROFILE R_PROFILE_USER R_ENVIRON R_ENVIRON_USER JULIA_LOAD_PATH JULIA_DEPOT_PATH \
    JULIA_PROJECT LUA_PATH LUA_CPATH LUA_INIT TCLLIBPATH AWKPATH AWKLIBPATH MATLABPATH OCTAVE_PATH";

/// What stands before and after a variable's name where code reads it: in a shell, in Perl, in
/// Node.js, and between quotes in Python, Ruby, Julia and awk.
const READS: [(&str, &str); 9] = [
    ("$", ""),
    ("${", ""),
    ("printenv ", ""),
    ("ENV{", "}"),
    ("env.", ""),
    ("[\"", "\""),
    ("['", "'"),
    ("(\"", "\""),
    ("('", "'"),
];

/// Whether a variable changes how programs are found or loaded. A value of such a name fills its
/// placeholders, and is left out of the environment.
pub fn controls_loading(name: &str) -> bool {
    !name.contains(|c: char| c.is_ascii_lowercase())
        && (name.starts_with("LD_") || CONTROL_LOADING.split(' ').any(|known| known == name))
}

/// The variables that the shell code in an action's words expands, and does not set itself.
pub(super) fn expanded_by(action: &Action) -> BTreeSet<&str> {
    let before_signs = action.words().flat_map(|word| word.rsplit('=').skip(1));
    let set = before_signs.filter_map(|text| text.rsplit(|c| !template::is_in_name(c)).next());
    &names_between(action, &READS[..2]) - &set.chain(action.env.keys().map(|it| &**it)).collect()
}

fn names_between<'a>(action: &'a Action, signs: &[(&str, &str)]) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for (word, &(before, after)) in action.words().flat_map(|it| iter::repeat(it).zip(signs)) {
        for rest in word.split(before).skip(1) {
            let end = rest.find(|c| !template::is_in_name(c)).unwrap_or(rest.len());
            let (name, rest) = rest.split_at(end);
            names.extend((template::is_name(name) && rest.starts_with(after)).then_some(name));
        }
    }
    names
}

/// Refuses code that reads a variable such as `PATH` while the task has a value of that name, since
/// it would not get the value. An action whose `env` passes the value on has told the two apart.
pub(super) fn check<'a>(action: &Action, values: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut left_out = values.filter(|name| controls_loading(name)).peekable();
    if left_out.peek().is_none() {
        return Ok(());
    }
    let passed_on = action.env.values().flat_map(|value| template::names(value)).collect();
    let missed = &names_between(action, &READS) - &passed_on;
    match left_out.find(|name| missed.contains(name)) {
        Some(name) => Err(ValidationError::ValueNotExported(name.to_owned())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Point;

    fn run(name: &str, code: &str, env: &[(&str, &str)]) -> Result<Action> {
        let action = Action {
            executable: "sh".into(),
            arguments: vec![code.into()],
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..Action::default()
        };
        Point { values: [(name.into(), "v".into())].into(), ..Point::default() }.action(&action)
    }

    #[test]
    fn a_value_fills_its_placeholder_but_never_a_variable_that_controls_loading() {
        for name in ["PATH", "LD_PRELOAD", "PYTHONPATH", "BASH_ENV", "R_LIBS", "HOME"] {
            let action = run(name, &["{{", name, "}}"].concat(), &[]).unwrap();
            assert_eq!((action.arguments, action.env), (vec!["v".into()], [].into()));
        }
        for name in ["path", "FILE_PATH", "LD_score", "PYTHONHASHSEED", "OMP_NUM_THREADS"] {
            assert_eq!(run(name, "", &[]).unwrap().env[name], "v");
        }
    }

    #[test]
    fn code_that_would_miss_such_a_value_is_refused_until_env_passes_it_on() {
        for code in ["cat $PATH", "cat \"${PATH}\"", "os.environ['PATH']", "getenv(\"PATH\")"] {
            assert_eq!(
                run("PATH", code, &[]),
                Err(ValidationError::ValueNotExported("PATH".into()))
            );
            assert_eq!(run("PATH", code, &[("file", "{{PATH}}")]).unwrap().env["file"], "v");
        }
        assert!(run("PATH", "echo PATH is $PATHS", &[]).is_ok());
    }
}
