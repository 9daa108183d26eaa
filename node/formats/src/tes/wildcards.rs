//! Wildcards in an output's path: POSIX's, and the `{a,b}` and `**` that engines add.

use glob::Pattern;
use smartgrid_proto::Form;

/// The most patterns that one path's braces and `**` may stand for.
const MAX_ALTERNATIVES: usize = 256;

#[derive(Debug, Clone)]
pub(super) struct Wildcards(Vec<Pattern>);

impl Wildcards {
    /// Where a path's first wildcard begins.
    pub(super) fn first_in(path: &str) -> Option<usize> {
        let is_wild = |&(at, c): &(usize, char)| match c {
            '[' => path[at..].contains(']'),
            '{' => choices(&path[at..]).is_some(),
            _ => matches!(c, '*' | '?'),
        };
        path.char_indices().find(is_wild).map(|(at, _)| at)
    }

    pub(super) fn new(path: &str) -> Result<Self, String> {
        if path.contains("[:") {
            return Err("write a class such as [:digit:] as a range, [0-9]".into());
        }
        // A name that exists as written also means itself.
        let mut all = vec![Pattern::escape(path)];
        // Each is a pattern so far, and the rest of the path.
        let mut pending = vec![(String::new(), path.to_owned())];
        while let Some((done, rest)) = pending.pop() {
            if all.len() + pending.len() > MAX_ALTERNATIVES {
                return Err(format!("its braces and `**` make over {MAX_ALTERNATIVES} patterns"));
            }
            let mut characters = rest.chars();
            let Some(first) = characters.next() else {
                all.push(done);
                continue;
            };
            if let Some((choices, after)) = (first == '{').then(|| choices(&rest)).flatten() {
                pending.extend(choices.iter().map(|it| (done.clone(), [it, after].concat())));
                continue;
            }
            let starred = if done.ends_with('*') { done.clone() } else { format!("{done}*") };
            match first {
                '*' if rest.starts_with("**") => {
                    let after = rest.trim_start_matches('*');
                    pending.push((format!("{starred}/**/*"), after.into()));
                    pending.push((starred, after.into()));
                }
                '*' => pending.push((starred, characters.collect())),
                '\\' => {
                    let quoted = Pattern::escape(&String::from_iter(characters.next()));
                    pending.push((done + &quoted, characters.collect()));
                }
                _ => pending.push((format!("{done}{first}"), characters.collect())),
            }
        }
        let patterns = all.iter().map(|text| Pattern::new(text).map_err(|error| error.msg.into()));
        patterns.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches_with(path, Form::MATCHING))
    }
}

/// The choices in the braces with which a text begins, and what follows those.
fn choices(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 1, 0);
    for (at, c) in text.char_indices().skip(1) {
        match (c, depth) {
            (',' | '}', 0) => choices.push(&text[std::mem::replace(&mut start, at + 1)..at]),
            ('{', _) => depth += 1,
            ('}', _) => {
                depth -= 1;
                continue;
            }
            _ => {}
        }
        if c == '}' {
            return (choices.len() > 1).then(|| (choices, &text[start..]));
        }
    }
    None
}
