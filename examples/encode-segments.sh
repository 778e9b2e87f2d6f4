#!/usr/bin/env bash
# Encodes the video whose path is on standard input, one segment at a time, and saves a checkpoint after each.
# The path must be on storage that every worker has, because another machine may finish the job.
# Run it with: sqs-crew work videos -- examples/encode-segments.sh
set -euo pipefail

# An absolute path, so that ffmpeg cannot interpret a job's text as an option or a URL.
input=$(realpath -- "$(cat)")
segment_seconds=${SEGMENT_SECONDS:-60}
if ! duration=$(ffprobe -v error -show_entries format=duration -of csv=p=0 "$input" 2>&1); then
  echo "$duration" >&2
  # Only invalid content is permanent. A missing program or mount is specific to this machine.
  [[ $duration == *"Invalid data found"* ]] && exit 65
  exit 1
fi
segment_count=$(LC_ALL=C awk -v total="${duration##*$'\n'}" -v each="$segment_seconds" 'BEGIN { print int(total / each + 0.999) }')
checkpoint=${SQS_CREW_CHECKPOINT:-0}
# Bash would evaluate any other text as an expression.
[[ $checkpoint =~ ^[0-9]+$ ]] || exit 65

mkdir -p "$input.segments"
cd "$input.segments"
# A duplicate of the job may encode the same segment, so each attempt writes its own file and then renames it.
partial=partial-$HOSTNAME-$$
trap 'rm -f "$partial"' EXIT
for ((index = 0; index < segment_count; index++)); do
  # A checkpoint can outlive its files, and the join would then silently be incomplete.
  if ((index < checkpoint)) && [[ -s $index.ts ]]; then continue; fi
  ffmpeg -v error -nostdin -y -ss $((index * segment_seconds)) -t "$segment_seconds" -i "$input" \
    -an -vf scale=-2:360 -c:v libx264 -f mpegts "$partial"
  mv "$partial" "$index.ts"
  echo "$(LC_ALL=C awk "BEGIN { print $((index + 1)) / $segment_count }") segment $((index + 1))" >&3
  echo "checkpoint=$((index + 1))" >&3
done

# The audio is encoded in one piece, since segments of it would leave gaps. The segments stay for a duplicate of the job.
seq -f "file 'file:%.0f.ts'" 0 $((segment_count - 1)) |
  ffmpeg -v error -xerror -y -protocol_whitelist pipe,file -f concat -safe 0 -i pipe:0 -i "$input" \
    -map 0:v -map '1:a?' -c:v copy -c:a aac -f mp4 "$partial"
mv "$partial" "$input.360p.mp4"
