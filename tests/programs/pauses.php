<?php
// PHP's side of the benchmark, which does as pauses.py does.

function gaps() {
    $pauses = [];
    for ($last = hrtime(true), $finish = $last + 3000000000; $last < $finish; $last = $now) {
        $now = hrtime(true);
        if ($now - $last > 3000) $pauses[] = [$last, $now - $last];
    }
    foreach ($pauses as [$start, $length]) echo "pause $start $length\n";
}

function work() {
    usleep(500000);
    $start = hrtime(true);
    for ($left = 400000000; $left > 0; $left--);
    echo 'work_ns ', hrtime(true) - $start, "\n";
}

$code = "<?php function level_1() { $argv[1](); }\n";
for ($depth = 2; $depth <= 28; $depth++) $code .= "function level_$depth() { level_" . ($depth - 1) . "(); }\n";
file_put_contents('levels.php', $code);
require 'levels.php';
level_28();
