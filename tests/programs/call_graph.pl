# A program whose call graph is known: `a_b_c` is called only by `a_b`, and `main` calls those with one
# letter. It says "ready", waits for standard input to end, and spends $ARGV[1] ms of CPU on the scene $ARGV[0].

package Graph::Work;

use strict;
use List::Util qw(first sum0);
use POSIX ();
use overload '+' => \&o_p;

sub m_n_o { $_[0] * 31 + 7 }
sub m_n { my $n = shift; m_n_o($n) }
sub m { m_n(@_) }
sub c_d_e { $_[0] % 7 }
sub c_d { c_d_e($_[0]) }
sub c_f { $b <=> $a }
sub c { my $n = shift; first { c_d($_) > 9 } $n, 2, 3; my @all = sort c_f sort { c_d($a) - c_d($b) } $n, 2, 3 }
sub t_u { die "expected\n" if $_[0] % 16 == 0 }
sub t_v { 1 }
sub t { eval { t_u($_[0]); 1 } or t_v() }
# An `eval` in a sub that C code has called starts another loop.
sub o_p_q { sum0(1 .. 20) }
sub o_p { eval { o_p_q() }; o_p_q() }
sub o { bless({}) + 1 }
sub mixed { for my $n (1 .. 500) { &m($n); c($n); t($n); o() } }

sub s_sixty { my $n = shift; $n-- while $n > 0 }
sub s_thirty { my $n = shift; $n-- while $n > 0 }
sub s_ten { my $n = shift; $n-- while $n > 0 }
# By the clock, as the same loop's speed depends on where it lies in memory. Rounds of one length
# could keep step with the samples.
sub s {
    require Time::HiRes;
    my $now = sub { Time::HiRes::clock_gettime(Time::HiRes::CLOCK_THREAD_CPUTIME_ID()) };
    my ($tenth, $until) = (0.002 + rand 0.002, our $round_end // $now->());
    for my $part ([\&s_sixty, 6], [\&s_thirty, 3], [\&s_ten, 1]) {
        $until += $part->[1] * $tenth;
        $part->[0]->(30_000) while $now->() < $until;
    }
    $round_end = $until;
}

sub r_s { my $n = 200_000; $n-- while $n > 0 }
sub r { my $depth = shift; $depth == 0 ? r_s() : first { r($depth - 1) } 1 }

sub even { $_[0]->() }
sub odd { $_[0]->() }

# Each copy has a name, a file and a line of its own, and is freed at once.
my $number = 0;
sub replace {
    $number = $number % 8000 + 1;
    my ($line, $name) = (1000 + $number, "copy" . (1000 + $number));
    eval qq{\n#line $line "$name.pl"\nsub $name { my \$n = 5000; \$n-- while \$n > 0 } 1} or die;
    $number % 2 == 0 ? even(\&$name) : odd(\&$name);
    delete $Graph::Work::{$name};
}

sub f_g { my $n = 150_000; $n-- while $n > 0 }
sub f { if (fork == 0) { f_g(); POSIX::_exit(0) } wait }

sub b_c { my $n = 12_000_000; $n-- while $n > 0 }
sub b { require threads; threads->create(sub { b_c() })->join }

sub w_x { select undef, undef, undef, 0.002 }
sub w_y { my $n = 60_000; $n-- while $n > 0 }
sub w { w_y(); w_x() }

sub a_b { my $text = 'x' x (1_000_000 + $_[0]); undef $text }
sub a { a_b(0) }

sub main {
    my ($scene, $seconds) = @_;
    $| = 1;
    print "ready\n";
    () = <STDIN>;
    my $finish = sum0(times) + $seconds;
    $scene =~ /\d/ ? r($scene) : __PACKAGE__->can($scene)->() while sum0(times) < $finish;
}

main($ARGV[0], $ARGV[1] / 1000);
