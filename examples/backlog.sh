#!/usr/bin/env bash
# A backlog of videos from start to finish, with paid jobs that have priority, a job that hangs, and the failures.
# It needs ffmpeg, and a server: npx sqs-crew local
# Run it in a terminal, to see the progress bars, with: bash examples/backlog.sh DIRECTORY
set -euo pipefail
mkdir -p "${1:?DIRECTORY is required: the path for the generated videos}"
clip_directory=$(cd "$1" && pwd)
cd "$(dirname "$0")"

export AWS_ENDPOINT_URL=${AWS_ENDPOINT_URL:-http://127.0.0.1:9324} AWS_REGION=us-east-1
export AWS_ACCESS_KEY_ID=local AWS_SECRET_ACCESS_KEY=local
cli=(node ../dist/cli/main.js)
# On AWS, keep the default of 60: the counts can lag by that much.
wait_flags=(--quiet-seconds 4)

print_heading() { printf '\n== %s\n' "$*"; }
send_clips() { for name in "${@:2}"; do echo "$clip_directory/$name,360"; done | "${cli[@]}" send "$1" --format csv --columns input,height; }

print_heading "Making eight bulk clips, two paid ones, a file that is not a video, and a named pipe that blocks its reader"
ffmpeg -v error -y -f lavfi -i testsrc=duration=30:size=1280x720:rate=25 -c:v mpeg4 "$clip_directory/sample.mov"
for name in bulk-{1..8} paid-{1,2}; do cp "$clip_directory/sample.mov" "$clip_directory/$name.mov"; done
echo "Remember to film something." > "$clip_directory/notes.mov"
rm -f "$clip_directory/hangs.mov" "$clip_directory"/*.360p.mp4 && mkfifo "$clip_directory/hangs.mov"

print_heading "Sending the backlog, and starting a worker"
for queue in paid bulk; do "${cli[@]}" create-queue $queue --dead-letter videos-dead; done
send_clips bulk bulk-{1..8}.mov notes.mov hangs.mov
"${cli[@]}" work paid,bulk --handler encode.ts --stall-seconds 10 --dead-letter --max-receives 1 &
worker_pid=$!
trap 'kill $worker_pid; wait $worker_pid' EXIT

# After the first clip is encoded, send two paid jobs. They start before the rest of the backlog.
until compgen -G "$clip_directory/*.360p.mp4" > /dev/null; do kill -0 $worker_pid && sleep 0.2; done
send_clips paid paid-{1,2}.mov > /dev/null 2>&1

# The worker's progress bars use the terminal, so capture the output of `wait` and print it afterwards.
summary=$("${cli[@]}" wait paid,bulk "${wait_flags[@]}" 2>&1) || echo "$summary"

print_heading "The failures, by reason"
"${cli[@]}" peek videos-dead --summary

print_heading "Repairing the clip that hung, and retrying only the jobs that stalled"
rm "$clip_directory/hangs.mov" && cp "$clip_directory/sample.mov" "$clip_directory/hangs.mov"
"${cli[@]}" redrive videos-dead --reason "no progress"
# The file that is not a video stays in the dead-letter queue.
summary=$("${cli[@]}" wait paid,bulk --max-dead 1 "${wait_flags[@]}" 2>&1)
echo "$summary"
