//! A child that answers many questions, for work that is slow to start and may crash or hang.
//!
//! Questions go through its stdin and replies through its stdout, each as a length and MessagePack.
//! So it must print nothing else there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use cltape_format::facts::End;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::child::{Supervised, check_parent, encode};

/// It is killed when this is dropped, and dies with the thread that started it.
#[derive(Debug)]
pub struct Server {
    process: Supervised,
    questions: Sender<Vec<u8>>,
    replies: Receiver<Vec<u8>>,
}

impl Server {
    /// The command must call [`Client::accept`].
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut process = Supervised::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let pipes = process.0.stdin.take().zip(process.0.stdout.take());
        let (mut input, mut output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (questions, asked) = mpsc::channel::<Vec<u8>>();
        let (answered, replies) = mpsc::channel();
        // A pipe has no time limit, so another thread does the waiting.
        thread::Builder::new().spawn(move || {
            asked.iter().try_for_each(|question| {
                write_message(&mut input, &question).ok()?;
                answered.send(read_message(&mut output).ok()?).ok()
            })
        })?;
        Ok(Self { process, questions, replies })
    }

    /// The reply, or else how the child has ended.
    pub fn ask<R: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
        limit: Duration,
    ) -> io::Result<Result<R, End>> {
        self.questions.send(encode(&(process::id(), question))?).ok();
        match self.replies.recv_timeout(limit) {
            Ok(reply) => rmp_serde::from_slice(&reply).map(Ok).map_err(io::Error::other),
            Err(RecvTimeoutError::Timeout) => self.process.end_within(Duration::ZERO).map(Err),
            Err(RecvTimeoutError::Disconnected) => self.process.end_within(limit).map(Err),
        }
    }
}

/// The child's end of the pipes.
#[derive(Debug)]
pub struct Client {
    questions: File,
    replies: File,
}

impl Client {
    /// Ties this process to its parent.
    pub fn accept() -> io::Result<Self> {
        // Where the system refuses this, the parent's time limit still holds.
        cltape_system::become_expendable().ok();
        let questions = cltape_system::duplicate(io::stdin())?;
        Ok(Self { questions, replies: cltape_system::duplicate(io::stdout())? })
    }

    /// `None` once the parent has no more.
    pub fn next_question<Q: DeserializeOwned>(&mut self) -> io::Result<Option<Q>> {
        let message = match read_message(&mut self.questions) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            message => message?,
        };
        let (parent, question) = rmp_serde::from_slice(&message).map_err(io::Error::other)?;
        check_parent(parent).map(|()| Some(question))
    }

    pub fn reply(&mut self, reply: &impl Serialize) -> io::Result<()> {
        write_message(&mut self.replies, &encode(reply)?)
    }
}

fn write_message(pipe: &mut impl Write, message: &[u8]) -> io::Result<()> {
    pipe.write_all(&[&(message.len() as u64).to_le_bytes(), message].concat())
}

fn read_message(pipe: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut prefix, mut message) = ([0; 8], Vec::new());
    pipe.read_exact(&mut prefix)?;
    let len = u64::from_le_bytes(prefix);
    let is_whole = pipe.take(len).read_to_end(&mut message)? as u64 == len;
    if is_whole { Ok(message) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
