# Perl's side of the benchmark, which does as pauses.py does.

use strict;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

sub gaps {
    my @pauses;
    my $last = clock_gettime(CLOCK_MONOTONIC);
    my $finish = $last + 3;
    while ($last < $finish) {
        my $now = clock_gettime(CLOCK_MONOTONIC);
        push @pauses, [$last, $now - $last] if $now - $last > 3e-6;
        $last = $now;
    }
    printf "pause %.0f %.0f\n", map { $_ * 1e9 } @$_ for @pauses;
}

sub work {
    select undef, undef, undef, 0.5;
    my ($start, $left) = (clock_gettime(CLOCK_MONOTONIC), 50_000_000);
    $left-- while $left > 0;
    printf "work_ns %.0f\n", (clock_gettime(CLOCK_MONOTONIC) - $start) * 1e9;
}

*level_0 = main->can($ARGV[0]);
eval join '', map { "sub level_$_ { level_" . ($_ - 1) . "() }\n" } 1 .. 28;
level_28();
