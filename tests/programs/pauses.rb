# Ruby's side of the benchmark, which does as pauses.py does.

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def gaps
  pauses = []
  last = now
  finish = last + 3_000_000_000
  while last < finish
    time = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    pauses << [last, time - last] if time - last > 3000
    last = time
  end
  pauses.each { |start, length| puts "pause #{start} #{length}" }
end

def work
  sleep 0.5
  start = now
  left = 100_000_000
  left -= 1 while left > 0
  puts "work_ns #{now - start}"
end

eval "alias level_0 #{ARGV[0]}"
eval (1..28).map { |depth| "def level_#{depth} = level_#{depth - 1}\n" }.join
level_28
