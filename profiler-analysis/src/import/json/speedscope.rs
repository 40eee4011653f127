//! speedscope's own format, which py-spy, rbspy and dotnet-trace write. Each of its profiles is a
//! thread, and has weighted stacks or the times at which frames opened and closed.

use serde_json::Value;

use super::{frame, list, number};
use crate::import::builder::Builder;
use crate::import::{JsonError, Options, Problem};
use crate::model::{
    CodeKind, Cost, ForeignMeasure, FrameId, Measure, Pid, Profile, StackId, Unit, Waker,
};

type Weighted = Vec<(Option<StackId>, f64)>;

fn frame_at(frames: &[FrameId], index: &Value) -> Result<FrameId, JsonError> {
    let found = index.as_u64().and_then(|it| frames.get(it as usize));
    found
        .copied()
        .ok_or_else(|| JsonError::Undefined("frame", index.as_i64().unwrap_or(-1).to_string()))
}

fn sampled(
    profile: &Value,
    frames: &[FrameId],
    builder: &mut Builder,
) -> Result<Weighted, Problem> {
    let (samples, weights) = (list(profile, "samples")?, list(profile, "weights")?);
    if samples.len() != weights.len() {
        return Err(JsonError::Field("weights").into());
    }
    let weighted = |(sample, weight): (&Value, &Value)| {
        let indices = sample.as_array().ok_or(JsonError::Field("samples"))?;
        let stack = indices.iter().map(|it| frame_at(frames, it)).collect::<Result<Vec<_>, _>>()?;
        Ok((builder.stack(stack.into_iter())?, number(weight, "weights")?))
    };
    samples.iter().zip(weights).map(weighted).collect()
}

fn evented(
    profile: &Value,
    frames: &[FrameId],
    builder: &mut Builder,
) -> Result<Weighted, Problem> {
    let (mut open, mut weighted, mut last) = (Vec::<(FrameId, StackId)>::new(), Vec::new(), 0.0);
    for (position, event) in list(profile, "events")?.iter().enumerate() {
        let (at, frame) = (number(&event["at"], "at")?, frame_at(frames, &event["frame"])?);
        let (innermost, since) = (open.last().map(|it| it.1), std::mem::replace(&mut last, at));
        weighted.extend(innermost.map(|it| (Some(it), at - since)));
        match event["type"].as_str() {
            Some("O") => open.push((frame, builder.push(innermost, frame, open.len())?)),
            Some("C") => _ = open.pop_if(|it| it.0 == frame).ok_or(JsonError::NotOpen(position))?,
            _ => return Err(JsonError::Field("type").into()),
        }
    }
    let end = profile["endValue"].as_f64().unwrap_or(last).max(last);
    weighted.extend(open.last().map(|it| (Some(it.1), end - last)));
    Ok(weighted)
}

pub fn read(file: &Value, options: &Options) -> Result<Profile, Problem> {
    let (mut builder, mut frames) = (Builder::new("speedscope", options), Vec::new());
    for it in list(&file["shared"], "frames")? {
        let (name, line) =
            (it["name"].as_str().ok_or(JsonError::Field("name"))?, it["line"].as_u64());
        let file = it["file"].as_str().unwrap_or_default();
        frames.push(frame(&mut builder, name, file, line.unwrap_or(0) as u32, CodeKind::Native)?);
    }
    let (mut common_unit, mut has_samples) = (None, true);
    for (number, profile) in list(file, "profiles")?.iter().enumerate() {
        // Weights without a unit can have fractions.
        let (unit, scale) = match profile["unit"].as_str().unwrap_or("none") {
            "none" => (Unit::Millionths, 1_000_000),
            name => Unit::parse(name).ok_or(JsonError::Field("unit"))?,
        };
        if *common_unit.get_or_insert(unit) != unit {
            return Err(JsonError::MixedUnits.into());
        }
        let is_sampled = profile["type"] == "sampled";
        has_samples &= is_sampled;
        let weighted = if is_sampled { sampled } else { evented }(profile, &frames, &mut builder)?;
        let thread = profile["name"].as_str().unwrap_or_default();
        let track = builder.track(Pid(0), Pid(number as u32 + 1), "", thread)?;
        for (stack, weight) in weighted {
            if weight < 0.0 {
                return Err(JsonError::Field(if is_sampled { "weights" } else { "at" }).into());
            }
            let amount = (weight * scale as f64).round() as u64;
            let cost =
                Cost::of([(Measure::Samples, u64::from(amount > 0)), (Measure::Foreign, amount)]);
            builder.add_total((track, None, stack), Waker::Unknown, cost)?;
        }
    }
    // The format does not say whether a time is of the CPU or of the clock.
    let unit = common_unit.unwrap_or(Unit::Count);
    let name = match unit {
        Unit::Nanoseconds => "time",
        Unit::Bytes => "memory",
        Unit::Count | Unit::Millionths => "counts",
    };
    let measures = &mut builder.profile.info.measures;
    measures.foreign = Some(ForeignMeasure { name: name.into(), unit, is_sampled: has_samples });
    measures.add_main(Measure::Foreign);
    Ok(builder.finish(options))
}
