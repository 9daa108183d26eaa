//! Reads FCL in one pass, so a name is declared before it is used.

mod cursor;
mod lexer;
mod named_shape;
mod rules;
mod term;
mod variable;

use cursor::Cursor;
use lexer::Kind;
use variable::{Role, Variables};

use crate::{FunctionBlock, Result, limits};

const SECTIONS: &[&str] = &[
    "VAR_INPUT",
    "VAR_OUTPUT",
    "FUZZIFY",
    "DEFUZZIFY",
    "RULEBLOCK",
    "OPTION",
    "OPTIONS",
    "END_FUNCTION_BLOCK",
];

pub(crate) fn function_blocks(text: &str) -> Result<Vec<FunctionBlock>> {
    let mut cursor = Cursor::new(text)?;
    let mut blocks: Vec<FunctionBlock> = Vec::new();
    while blocks.is_empty() || cursor.peek().kind != Kind::End {
        cursor.expect("FUNCTION_BLOCK")?;
        let opening = cursor.last();
        opening.within(blocks.len() + 1, limits::FUNCTION_BLOCKS, "function blocks")?;
        let block = function_block(&mut cursor)?;
        if blocks.iter().any(|earlier| earlier.name == block.name) {
            return Err(opening.error("this function block's name is given twice"));
        }
        blocks.push(block);
    }
    qualify_shared_outputs(&mut blocks);
    Ok(blocks)
}

fn function_block(cursor: &mut Cursor) -> Result<FunctionBlock> {
    let name = cursor.title(SECTIONS);
    let mut declared = Variables::default();
    let mut rules = Vec::new();
    loop {
        match cursor.keyword(SECTIONS)? {
            "VAR_INPUT" => declared.declare(cursor, Role::Input)?,
            "VAR_OUTPUT" => declared.declare(cursor, Role::Output)?,
            "FUZZIFY" => declared.describe(cursor, Role::Input)?,
            "DEFUZZIFY" => declared.describe(cursor, Role::Output)?,
            "RULEBLOCK" => rules::rule_block(cursor, &mut declared, &mut rules)?,
            "OPTION" | "OPTIONS" => skip_options(cursor)?,
            _ => break,
        }
    }
    let (inputs, outputs) = declared.finish()?;
    Ok(FunctionBlock { name, inputs, outputs, rules })
}

/// The standard leaves what stands here to each vendor.
fn skip_options(cursor: &mut Cursor) -> Result<()> {
    while !cursor.accept("END_OPTION") && !cursor.accept("END_OPTIONS") {
        if cursor.take().kind == Kind::End {
            return Err(cursor.expected("`END_OPTIONS`"));
        }
    }
    Ok(())
}

fn qualify_shared_outputs(blocks: &mut [FunctionBlock]) {
    let outputs = blocks.iter().flat_map(|block| &block.outputs);
    let names: Vec<String> = outputs.map(|output| output.name.clone()).collect();
    for block in blocks {
        for output in &mut block.outputs {
            if names.iter().filter(|&name| *name == output.name).count() > 1 {
                output.name = format!("{}.{}", block.name, output.name);
            }
        }
    }
}
