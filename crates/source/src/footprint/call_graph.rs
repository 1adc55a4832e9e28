//! Adds functions up along the calls between them, across the units of a program.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::function::{BlockScope, FunctionBody};
use super::numbers::NumberCache;
use super::parsed::{Definition, Parsed, definitions};
use super::usage::UsageCache;
use super::{Atomics, KernelFootprint, Unknown, Variable, total_bytes};
use crate::clang::Cursor;

/// What is known of a function, once those that it calls are done.
struct CallGraphNode<'a, 't> {
    body: FunctionBody<'a, 't>,
    /// The variables that are alive when the most memory is in use.
    peak: Vec<Variable>,
    callees: Vec<Definition<'t>>,
    atomics: Atomics,
}

pub(super) struct CallGraph<'a, 't> {
    units: &'a [Parsed<'t>],
    /// The definitions that other units can link to, by symbol.
    exported: HashMap<String, Definition<'t>>,
    started: HashSet<Definition<'t>>,
    done: HashMap<Definition<'t>, CallGraphNode<'a, 't>>,
    /// One for each unit.
    usages: Vec<UsageCache<'a, 't>>,
    numbers: Vec<NumberCache<'a, 't>>,
}

impl<'a, 't> CallGraph<'a, 't> {
    pub fn new(units: &'a [Parsed<'t>]) -> Self {
        let exported = definitions(units).filter(|(_, it)| it.is_external());
        let exported = exported.map(|definition @ (_, it)| (it.symbol(), definition));
        let (started, done) = Default::default();
        let usages = units.iter().map(UsageCache::new).collect();
        let numbers = units.iter().map(NumberCache::new).collect();
        Self { units, exported: exported.collect(), started, done, usages, numbers }
    }

    pub fn kernels(mut self) -> Vec<KernelFootprint> {
        let kernels = definitions(self.units).filter(|(_, it)| it.is_kernel());
        kernels.map(|kernel| self.footprint(kernel)).collect()
    }

    fn footprint(&mut self, kernel @ (unit, cursor): Definition<'t>) -> KernelFootprint {
        self.explore(kernel);
        let mut variables = self.done[&kernel].peak.clone();
        variables.sort_by_key(|variable| Reverse(variable.bytes));

        let reached = self.reachable(kernel);
        let mut unknowns = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            if reached.iter().any(|&(own, _)| own == index) {
                unknowns.extend_from_slice(&unit.doubts);
            }
        }
        let (mut has_barrier, mut atomics) = (false, Atomics::default());
        for function in reached.iter().map(|function| &self.done[function]) {
            unknowns.extend_from_slice(&function.body.unknowns);
            has_barrier |= function.body.has_barrier;
            atomics.functions.extend(function.atomics.functions.iter().cloned());
            atomics.sum_floats |= function.atomics.sum_floats;
        }
        let mut locals = self.done[&kernel].body.locals.clone();
        locals.sort_by_key(|variable| Reverse(variable.bytes));
        let parameters = || cursor.parameters();
        let (usages, touches) = self.usages[unit].of(cursor);
        KernelFootprint {
            params: parameters().map(Cursor::as_kernel_param).collect(),
            usages,
            touches,
            numbers: self.numbers[unit].of(cursor),
            pointees: parameters().map(|it| it.pointee().filter(|_| !it.is_invalid())).collect(),
            values: parameters().map(|it| it.value().filter(|_| !it.is_invalid())).collect(),
            name: cursor.name(),
            location: self.units[unit].locate(cursor).unwrap_or_default(),
            private_bytes: total_bytes(&variables),
            variables,
            locals,
            has_barrier,
            atomics,
            unknowns,
        }
    }

    /// Reads a function and all that it calls, each only once.
    fn explore(&mut self, definition @ (index, cursor): Definition<'t>) {
        if !self.started.insert(definition) {
            return;
        }
        let unit = &self.units[index];
        let (mut body, scope) = FunctionBody::read(unit, cursor);
        let mut callees = Vec::new();
        for &called in &body.callees {
            let trouble = match self.resolve(index, called) {
                Some(callee) => {
                    self.explore(callee);
                    callees.push(callee);
                    (!self.done.contains_key(&callee)).then_some("is recursive, and counted once")
                }
                None => Some("is called, but has no body"),
            };
            body.unknowns.extend(trouble.map(|trouble| Unknown {
                reason: format!("`{}` {trouble}", called.name()),
                location: unit.locate(called),
            }));
        }
        let peak = self.peak(index, scope);
        let atomics = Atomics::of(unit, cursor);
        self.done.insert(definition, CallGraphNode { body, peak, callees, atomics });
    }

    fn resolve(&self, unit: usize, called: Cursor<'t>) -> Option<Definition<'t>> {
        let own = called.definition().map(|cursor| (unit, cursor));
        own.or_else(|| self.exported.get(&called.symbol()).copied())
    }

    fn peak(&self, unit: usize, scope: BlockScope<'t, Variable>) -> Vec<Variable> {
        let callees = scope.calls.iter().filter_map(|&called| self.resolve(unit, called));
        let calls = callees.filter_map(|callee| Some(&self.done.get(&callee)?.peak));
        let deepest_call = calls.max_by_key(|peak| total_bytes(*peak)).cloned();
        let inner = scope.inner.into_iter().map(|inner| self.peak(unit, inner));
        let peak = inner.chain(deepest_call).max_by_key(|peak| total_bytes(peak));
        peak.into_iter().flatten().chain(scope.variables).collect()
    }

    /// The kernel and all that it calls, nearest first.
    fn reachable(&self, kernel: Definition<'t>) -> IndexSet<Definition<'t>> {
        let (mut reached, mut next) = (IndexSet::from([kernel]), 0);
        while let Some(&function) = reached.get_index(next) {
            reached.extend(&self.done[&function].callees);
            next += 1;
        }
        reached
    }
}
