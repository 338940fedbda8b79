//! The benchmark's pipeline on Spate: Kafka to ClickHouse, at least once. Its one argument is text or json.
//! The parsers know the workload, and check no more than they need to read it.

use serde::{Deserialize, Deserializer as Decoder, Serialize, de::Error};
use spate::checkpoint::AckRef;
use spate::clickhouse::{ClickHouseRow, ClickHouseRowFamily, NativeEncoder, config};
use spate::deser::{Deserializer, EmitRecord};
use spate::error::DeserError;
use spate::kafka::KafkaSource;
use spate::prelude::*;
use spate::record::{RawPayload, Record};
use std::net::Ipv4Addr;

#[derive(Serialize, Deserialize, ClickHouseRow)]
struct Row<'a> {
    id: u64,
    #[serde(deserialize_with = "iso_time")]
    time: u32,
    #[serde(serialize_with = "spate::clickhouse::serde::ipv4::serialize")]
    remote_addr: Ipv4Addr,
    user_id: &'a str,
    method: &'a str,
    uri: &'a str,
    protocol: &'a str,
    status: u16,
    bytes: u64,
    referer: &'a str,
    user_agent: &'a str,
    request_time: f32,
}

/// Rows borrow their text from the fetched message.
struct Rows;

impl RecFamily for Rows {
    type Rec<'a> = Row<'a>;
}

impl ClickHouseRowFamily for Rows {
    const COLUMNS: &'static [&'static str] = Row::COLUMNS;
}

/// Returns the seconds since 1970 of a date and a clock reading such as 23:59:59, in UTC.
fn unix(year: u32, month: u32, day: u32, clock: &str) -> Option<u32> {
    // A year that starts in March has its leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469;
    Some(days * 86_400 + number(clock, 0, 2)? * 3600 + number(clock, 3, 5)? * 60 + number(clock, 6, 8)?)
}

fn number(text: &str, from: usize, to: usize) -> Option<u32> {
    text.get(from..to)?.parse().ok()
}

fn iso_time<'a, D: Decoder<'a>>(decoder: D) -> Result<u32, D::Error> {
    let read = |t: &str| unix(number(t, 0, 4)?, number(t, 5, 7)?, number(t, 8, 10)?, t.get(11..)?);
    read(<&str>::deserialize(decoder)?).ok_or_else(|| D::Error::custom("not a time"))
}

fn local_time(t: &str) -> Option<u32> {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let name = t.get(3..6)?;
    let month = MONTHS.iter().position(|month| *month == name)? as u32 + 1;
    unix(number(t, 7, 11)?, month, number(t, 0, 2)?, t.get(12..)?)
}

fn parse_text(line: &[u8]) -> Option<Row<'_>> {
    let mut rest = std::str::from_utf8(line).ok()?;
    // Returns the text up to a byte, and goes on so many bytes after that text.
    let mut until = |end: u8, skip: usize| {
        let (value, after) = rest.split_at(memchr::memchr(end, rest.as_bytes())?);
        rest = after.get(skip..)?;
        Some(value)
    };
    Some(Row {
        remote_addr: until(b' ', 3)?.parse().ok()?,
        user_id: until(b' ', 2)?,
        time: local_time(until(b']', 3)?)?,
        method: until(b' ', 1)?,
        uri: until(b' ', 1)?,
        protocol: until(b'"', 2)?,
        status: until(b' ', 1)?.parse().ok()?,
        bytes: until(b' ', 2)?.parse().ok()?,
        referer: until(b'"', 3)?,
        user_agent: until(b'"', 2)?,
        request_time: until(b' ', 1)?.parse().ok()?,
        id: rest.parse().ok()?,
    })
}

struct Parser {
    json: bool,
}

impl Deserializer<Rows> for Parser {
    fn deserialize<'a>(
        &mut self,
        raw: &RawPayload<'a>,
        ack: &AckRef,
        out: &mut dyn EmitRecord<'a, Row<'a>>,
    ) -> Result<(), DeserError> {
        let row = if self.json { sonic_rs::from_slice(raw.bytes).ok() } else { parse_text(raw.bytes) };
        let payload = row.ok_or_else(|| DeserError::Malformed { reason: "not a line of the workload".into() })?;
        let _ = out.emit(Record { payload, meta: raw.meta(), ack: ack.clone() });
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).is_some_and(|shape| shape == "json");
    let pipeline = Pipeline::from_config(PipelineConfig::from_str(include_str!("pipeline.yaml"))?)?;
    let source = KafkaSource::from_component_config(&pipeline.config().source)?;
    let sink = config::from_component_config(pipeline.config().sink_config("default")?)?;
    let sink = pipeline.block_on(sink.with_row::<Rows>())?;
    let encoder = NativeEncoder::<Rows>::new(sink.native_schema()?);
    let report = pipeline
        .sink(sink)?
        .chains(move |ctx| {
            let chunk = ctx.chunk();
            chain::<Rows, _>(Parser { json }).sink(encoder.clone(), KeyHashRouter, chunk, ctx.queues, ctx.budget).build()
        })
        .run(source)?;
    report.log();
    std::process::exit(report.exit_code());
}
