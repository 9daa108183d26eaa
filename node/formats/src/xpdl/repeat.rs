//! The `Loop` of an activity: a standard one, or many instances.

use smartgrid_proto::{Axis, Form};

use super::block::{Block, Sequence};
use super::element::Element;
use super::past_limit;
use super::reader::{Reader, max_rounds};
use super::scope::{Field, Scope, Type};
use super::shell::{Code, STATE};
use crate::Result;

const MAX_INSTANCES: u32 = 10_000;
/// The value that numbers the points of a farm.
const INSTANCE: &str = "instance";

pub(super) struct Repeat<'a> {
    activity: Element<'a>,
    rule: Element<'a>,
    /// `LoopCounter`, which numbers the passes from 1.
    counter: Field,
    /// How many instances there are, where only a run can tell.
    count: Field,
}

impl<'a> Repeat<'a> {
    /// An activity's loop, whose counter is added to the scope.
    pub(super) fn of(activity: Element<'a>, prefix: &str, scope: &mut Scope) -> Option<Self> {
        let outer = activity.child("Loop").filter(|it| !it.is_any_of("LoopType", &["None"]))?;
        let is_many = outer.is_any_of("LoopType", &["MultiInstance"]);
        let stated = outer.child(if is_many { "LoopMultiInstance" } else { "LoopStandard" });
        let rule = stated.or(outer.children().next()).unwrap_or(outer);
        let [counter, count] =
            ["LoopCounter", "LoopCount"].map(|id| Field::new(Some(prefix), id, Type::Number));
        scope.add(counter.clone());
        Some(Self { activity, rule, counter, count })
    }

    /// The body, after its counter is set to the task's value of this name.
    fn counted(&self, value: &str, body: Sequence) -> Sequence {
        Sequence::from(Code::new(format!("put {} \"${value}\"", self.counter.file))).then(body)
    }

    fn rounds(&self, rounds: u32, body: Sequence) -> Sequence {
        Block::For { rounds, body: self.counted("round", body) }.named(self.activity.title())
    }

    fn as_long_as(&self, test: Code, max_rounds: u32, body: Sequence) -> Sequence {
        Block::While { test, body: self.counted("round", body), max_rounds }
            .named(self.activity.title())
    }

    fn farm(&self, points: Axis, body: Sequence) -> Sequence {
        let name = self.activity.title();
        let farm = Block::Farm { points, body: self.counted(INSTANCE, body) }.named(name);
        // Each instance has its own counter, on which they would disagree.
        let counter = &self.counter.file;
        let code = Code::new(format!(
            "for _part in [0-9]*/{STATE}; do echo >\"$_part/fields/{counter}\"; done\nmerge [0-9]*/{STATE}"
        ));
        let code = code.labelled("join the instances");
        farm.then(Block::Task(code).named(&format!("{name} join")))
    }
}

impl Reader<'_> {
    pub(super) fn repeat(
        &mut self,
        repeat: &Repeat,
        body: Sequence,
        scope: &Scope,
    ) -> Result<Sequence> {
        match repeat.rule.tag() {
            "LoopMultiInstance" => self.instances(repeat, body, scope),
            _ => self.standard(repeat, body, scope),
        }
    }

    fn standard(&mut self, repeat: &Repeat, body: Sequence, scope: &Scope) -> Result<Sequence> {
        let Repeat { activity, rule, .. } = *repeat;
        let most = rule.get("LoopMaximum").map(str::parse::<u32>).transpose();
        let most = most.map_err(|_| rule.error("`LoopMaximum` takes a whole number"))?;
        // Editors write 0 where none was given.
        let most = most.filter(|&most| most > 0);
        let mut test = match (rule.expression("LoopCondition"), most) {
            (Some(source), _) => self.test(activity, &source, scope)?,
            (None, Some(rounds)) => return Ok(repeat.rounds(rounds, body)),
            (None, None) => self.refuse(activity, "its loop has no condition and no maximum"),
        };
        if !rule.is_any_of("TestTime", &["Before"]) {
            test = Code::first_round().or(test);
        }
        if let Some(most) = most {
            test = Code::new(format!("[ \"$round\" -le {most} ]")).and(test);
        }
        Ok(repeat.as_long_as(test, most.map_or_else(|| max_rounds(scope), Ok)?, body))
    }

    fn instances(&mut self, repeat: &Repeat, body: Sequence, scope: &Scope) -> Result<Sequence> {
        let Repeat { activity, rule, .. } = *repeat;
        let is_serial = rule.is_any_of("MI_Ordering", &["Sequential"]);
        if !is_serial && rule.is_any_of("MI_FlowCondition", &["None", "One", "Complex"]) {
            self.refuse(activity, "it goes on before all its instances have ended");
        }
        let Some(source) = rule.expression("MI_Condition") else {
            self.refuse(activity, "it has no `MI_Condition` to count its instances");
            return Ok(body);
        };
        let name = INSTANCE.to_owned();
        match source.parse::<u64>() {
            Ok(count) if count > MAX_INSTANCES.into() => {
                return Err(past_limit(rule.offset(), MAX_INSTANCES as usize, "instances"));
            }
            Ok(count @ 1..) if is_serial => return Ok(repeat.rounds(count as u32, body)),
            Ok(count @ 1..) => {
                return Ok(repeat
                    .farm(Axis::Numbers { name, first: 1, step: 1, count, decimals: 0 }, body));
            }
            _ => {}
        }

        let file = &repeat.count.file;
        let count = Code::assign(&repeat.count, self.expression(activity, &source, scope)?);
        let is_whole = Code::new(format!(
            "[ \"$(get {file})\" -ge 0 ] && [ \"$(get {file})\" -le {MAX_INSTANCES} ]"
        ));
        let why = format!(
            "`{}` needs a whole number of instances, up to {MAX_INSTANCES}",
            activity.title()
        );
        let count = count
            .then(is_whole.choose(Code::default(), Code::fail(&why)))
            .labelled(format!("count {source}"));
        if is_serial {
            let test = Code::new(format!("[ \"$round\" -le \"$(get {file})\" ]"));
            let test = test.labelled(format!("up to {source}"));
            return Ok(Sequence::from(count).then(repeat.as_long_as(test, MAX_INSTANCES, body)));
        }
        let list = format!(
            "put {file} \"$(awk -v n=\"$(get {file})\" 'BEGIN {{ while (i < n) print ++i }}')\""
        );
        let any = Code::new(format!("[ \"$(get {file})\" ]")).labelled(format!("{source} > 0"));
        let points =
            Axis::Received { name, path: format!("{STATE}/fields/{file}"), form: Form::Lines };
        let farm =
            Sequence::choice(activity.title(), any, repeat.farm(points, body), Sequence::default());
        Ok(Sequence::from(count.then(Code::new(list))).then(farm))
    }
}
