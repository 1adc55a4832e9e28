//! Sets of one function's parameters.

/// It has a bit for each.
pub(super) type ParameterSet = u128;

/// It bounds the stack, over nested expressions and calls together.
pub(super) const MAX_DEPTH: usize = 200;

/// None for a parameter that the set has no room for.
pub(super) fn bit(index: usize) -> ParameterSet {
    if index < ParameterSet::BITS as usize { 1 << index } else { 0 }
}

pub(super) fn indices(set: ParameterSet) -> impl Iterator<Item = usize> {
    let used = (ParameterSet::BITS - set.leading_zeros()) as usize;
    (0..used).filter(move |&index| set & bit(index) != 0)
}
