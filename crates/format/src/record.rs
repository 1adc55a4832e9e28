//! Records, and their frames: a tag and a length, so that a reader skips what it does not know.

use crate::api::Function;
use crate::value::decode_int;
use crate::{CallId, Data, Encoder, Return, Value, facts, limits, notes};

pub(crate) const ENTER: u64 = 1;
pub(crate) const EXIT: u64 = 2;
pub(crate) const THREAD: u64 = 3;
pub(crate) const CALLER: u64 = 4;
pub(crate) const AMENDMENT: u64 = 5;
const FIRST_NOTE: u64 = 64;

/// Defines records whose bodies are maps by field name.
macro_rules! maps {
    ($(#[$about:meta])* enum $kind:ident; $($(#[$doc:meta])* $tag:literal $name:ident($body:ty),)*) => {
        $(#[$about])*
        #[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $kind {
            $($(#[$doc])* $name($body),)*
        }

        impl $kind {
            pub(crate) fn tag(&self) -> u64 {
                match self {
                    $(Self::$name(_) => $tag,)*
                }
            }

            pub(crate) fn encode(&self, out: &mut Encoder) {
                match self {
                    $(Self::$name(body) => out.fields(body),)*
                }
            }

            fn decode(tag: u64, body: &[u8]) -> Option<Record<'static>> {
                let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
                decoder.set_max_depth(16);
                let map = match tag {
                    $($tag => Self::$name(serde::Deserialize::deserialize(&mut decoder).ok()?),)*
                    _ => return Some(Record::Unknown),
                };
                Some(Record::$kind(Box::new(map)))
            }
        }
    };
}

maps! {
    /// A record of a thread, other than a call's entry or exit.
    enum Fact;
    16 Process(facts::Process),
    17 End(facts::End),
    18 Device(facts::Device),
    19 Context(facts::Context),
    20 Headers(facts::Headers),
    21 Build(facts::Build),
    22 Kernel(facts::Kernel),
    23 Done(facts::Done),
    24 Refill(facts::Refill),
    /// The host has written these bytes, and a command that may read them follows.
    25 Stored(facts::Snapshot),
    /// The commands that used these bytes are done, and left them so.
    26 Seen(facts::Snapshot),
    27 Callback(facts::Callback),
    28 Timing(facts::Timing),
    29 UnknownFunction(facts::UnknownFunction),
    30 Repeated(facts::Repeated),
    31 Resumed(facts::Resumed),
}

impl Fact {
    /// The earlier call that it is about.
    pub(crate) fn call_mut(&mut self) -> Option<&mut CallId> {
        match self {
            Self::Done(facts::Done { call, .. })
            | Self::Refill(facts::Refill { call, .. })
            | Self::Callback(facts::Callback { call, .. })
            | Self::Repeated(facts::Repeated { call, .. })
            | Self::Timing(facts::Timing { call, .. }) => Some(call),
            _ => None,
        }
    }

    /// All the data that it refers to.
    pub fn data(&self) -> Vec<&Data> {
        match self {
            Self::Headers(facts) => {
                facts.includes.files.iter().map(|file| &file.contents).collect()
            }
            Self::Done(done) => done.data.iter().collect(),
            Self::Refill(facts::Refill { data, .. })
            | Self::Stored(facts::Snapshot { data, .. })
            | Self::Seen(facts::Snapshot { data, .. }) => vec![data],
            _ => Vec::new(),
        }
    }
}

maps! {
    /// A record that belongs to no thread.
    enum Note;
    64 Usage(notes::Usage),
    65 Module(notes::Module),
    66 Stack(notes::Stack),
    67 Resolved(notes::Resolved),
    68 Printed(notes::Printed),
    69 Reference(notes::Reference),
}

#[derive(Debug)]
pub(crate) enum Record<'a> {
    Enter(Function, Body<'a>),
    Exit(Body<'a>),
    /// The lane's next records are this thread's.
    Thread(u64),
    /// The latest open call came from this stack.
    Caller(u32),
    /// The latest open call's argument at this position is this value. Null confirms a presumed one.
    Amendment(usize, Box<Value>),
    Fact(Box<Fact>),
    Note(Box<Note>),
    /// From a later version.
    Unknown,
}

impl Encoder {
    /// Replaces the contents with one record.
    #[inline(always)]
    pub(crate) fn frame(&mut self, tag: u64, elapsed: u64, body: impl FnOnce(&mut Self)) {
        self.0.clear();
        self.int(tag);
        self.int(elapsed);
        // Room for the length, which nearly always takes one byte.
        let length_at = self.0.len();
        self.0.push(0);
        body(self);
        match self.0.len() - length_at - 1 {
            short @ ..0x80 => self.0[length_at] = short as u8,
            long => self.widen_length(length_at, long),
        }
    }

    fn widen_length(&mut self, at: usize, length: usize) {
        let mut encoded = Self::default();
        encoded.int(length as u64);
        self.0.splice(at..=at, encoded.0);
    }

    #[inline(always)]
    pub(crate) fn returned(&mut self, returned: &Return) {
        self.int(returned.status as u64);
        if matches!(returned.result, Value::Null) && returned.outputs.is_empty() {
            return;
        }
        self.value(&returned.result);
        self.map_len(returned.outputs.len());
        for (position, value) in &returned.outputs {
            self.int((*position).into());
            self.value(value);
        }
    }
}

/// One record's frame.
pub(crate) struct RecordFrame<'a> {
    tag: u64,
    /// Nanoseconds since the record before.
    pub elapsed: u64,
    pub body: &'a [u8],
}

impl<'a> RecordFrame<'a> {
    #[inline(always)]
    pub fn split_off(input: &mut &'a [u8]) -> Option<Self> {
        let (tag, elapsed) = (decode_int(input)?, decode_int(input)?);
        let len = usize::try_from(decode_int(input)?).ok()?;
        Some(Self { tag, elapsed, body: input.split_off(..len)? })
    }

    #[inline(always)]
    pub fn decode(mut self) -> Option<Record<'a>> {
        match self.tag {
            ENTER => {
                let function = Function(decode_int(&mut self.body)?.try_into().ok()?);
                Some(Record::Enter(function, Body(self.body)))
            }
            EXIT => Some(Record::Exit(Body(self.body))),
            THREAD => decode_int(&mut self.body).map(Record::Thread),
            CALLER => decode_int(&mut self.body)?.try_into().ok().map(Record::Caller),
            AMENDMENT => self.amendment(),
            tag @ FIRST_NOTE.. => Note::decode(tag, self.body),
            tag => Fact::decode(tag, self.body),
        }
    }

    #[cold]
    fn amendment(mut self) -> Option<Record<'a>> {
        let position = decode_int(&mut self.body)?.try_into().ok()?;
        let value = Value::decode(&mut self.body, &mut { limits::ELEMENTS })?;
        Some(Record::Amendment(position, Box::new(value)))
    }
}

/// An entry or an exit, to be decoded right into its call. Whatever follows the known fields is
/// left for a later version.
#[derive(Debug)]
pub(crate) struct Body<'a>(&'a [u8]);

impl Body<'_> {
    /// Replaces `values`, of which there must be one for each parameter.
    #[inline(always)]
    pub fn arguments(mut self, values: &mut [Value]) -> Option<()> {
        let mut room = limits::ELEMENTS;
        for value in values {
            value.decode_over(&mut self.0, &mut room, 0)?;
        }
        Some(())
    }

    /// Replaces `returned`.
    #[inline(always)]
    pub fn exit(mut self, returned: &mut Return) -> Option<()> {
        let (body, room) = (&mut self.0, &mut { limits::ELEMENTS });
        returned.status = decode_int(body)? as i32;
        returned.outputs.clear();
        if body.is_empty() {
            if !matches!(returned.result, Value::Null) {
                returned.result = Value::Null;
            }
            return Some(());
        }
        returned.result.decode_over(body, room, 0)?;
        let count = rmp::decode::read_map_len(body).ok()?;
        *room = room.checked_sub(count as usize)?;
        for _ in 0..count {
            let position = decode_int(body)?.try_into().ok()?;
            returned.outputs.push((position, Value::decode(body, room)?));
        }
        Some(())
    }
}
