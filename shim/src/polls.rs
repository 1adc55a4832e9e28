//! A loop that asks whether events are complete, perhaps with a `clFlush` in it.
//!
//! Only the first call with each answer is written. The repeats are counted.

use cltape_format::api::{Arg, Function};
use cltape_format::write::{Answer, Question};
use opencl_sys as cl;

use crate::intercept::Call;

/// `None` unless the call is one that such a loop repeats.
#[inline(always)]
pub fn question(call: &Call<'_>) -> Option<Question> {
    let is_poll = match call.function {
        Function::clGetEventInfo => call.asks(call.function, cl::CL_EVENT_COMMAND_EXECUTION_STATUS),
        // With `--timing` the shim may answer in the driver's place.
        Function::clGetEventProfilingInfo => !call.session.settings.timing,
        other => other == Function::clFlush,
    };
    let subject = is_poll.then(|| call.session.handles.id(call.word_at(0)))??;
    let given = |arg| u64::from(call.word(arg) != 0);
    let outputs = given(Arg::param_value) << 1 | given(Arg::param_value_size_ret);
    let words = [subject.0, call.word(Arg::param_name), call.word(Arg::param_value_size), outputs];
    Some(Question(call.function, words))
}

/// What the call has told the program, by this result.
pub fn answer(call: &Call<'_>, result: u64) -> Answer {
    let has_status = call.function == Function::clGetEventInfo && result as i32 == cl::CL_SUCCESS;
    Answer(result as i32, has_status.then(|| call.number_behind(Arg::param_value, 4)).flatten())
}

/// Lets the repeats of a call that has just been written be counted, unless it has ended the wait.
pub fn count_repeats(call: &Call<'_>, question: Question, result: u64) {
    let (answer, Some(id)) = (answer(call, result), call.id) else { return };
    call.session.write(|lane| {
        let goes_on = match call.function {
            Function::clGetEventInfo => answer.1.is_some(),
            Function::clFlush => answer.0 == cl::CL_SUCCESS && lane.has_polls(),
            _ => answer.0 == cl::CL_PROFILING_INFO_NOT_AVAILABLE,
        };
        if goes_on {
            lane.count_repeats(id, question, answer);
        }
        Ok(())
    });
}
