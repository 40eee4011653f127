<?php
// A program whose call graph is known: `a_b_c` is called only by `a_b`, and `main` calls those with one
// letter. It says "ready", waits for standard input to end, and spends $argv[2] ms of CPU on the scene $argv[1].

namespace Graph;

trait Mixin {
    function m_n($n) { return Work::m_n_o($n); }
}

class Work {
    use Mixin;
    private $number = 0;
    private $fiber;

    static function m_n_o($n) { return $n * 31 + 7; }
    function m($n) { return $this->m_n($n); }
    function c_d_e($n) { return $n % 7; }
    function c_d($n) { return $this->c_d_e($n); }
    function c($n) { $all = array_map(fn($it) => $this->c_d($it), [$n, 2, 3]); usort($all, fn($a, $b) => $a <=> $b); }
    function t_u($n) { if ($n % 16 == 0) throw new \Exception(); }
    function t_v() { return 1; }
    function t($n) { try { $this->t_u($n); } catch (\Exception) { $this->t_v(); } }
    function g_h_i_j($n) { for ($at = 0; $at < 4; $at++) yield str_repeat("text $n", 8); }
    function g_h_i($n) { yield from $this->g_h_i_j($n); }
    function g_h($n) { yield from $this->g_h_i($n); }
    function g($n) { foreach ($this->g_h($n) as $it); }
    function mixed() { for ($n = 0; $n < 500; $n++) { $this->m($n); $this->c($n); $this->t($n); $this->g($n); } }

    function s_sixty($n) { for ($sum = 0; $n > 0; $n--) $sum = $sum * 3 % 1001 + $n; return $sum; }
    function s_thirty($n) { for ($sum = 0; $n > 0; $n--) $sum = $sum * 3 % 1001 + $n; return $sum; }
    function s_ten($n) { for ($sum = 0; $n > 0; $n--) $sum = $sum * 3 % 1001 + $n; return $sum; }
    // Rounds of one length could keep step with the samples.
    function s() { $size = rand(40000, 120000); $this->s_sixty(6 * $size); $this->s_thirty(3 * $size); $this->s_ten($size); }

    function r_s() { for ($n = 900000; $n > 0; $n--); }
    function r($depth) { $depth == 0 ? $this->r_s() : array_map([$this, 'r'], [$depth - 1]); }

    function even($name, $code) { eval($code); }
    function odd($name, $code) { include "$name.php"; }

    // The top level of each copy has a line of its own, and a file too if it is odd. It is freed at once.
    function replace() {
        $this->number = $this->number % 40 + 1;
        $name = 'copy' . (1000 + $this->number);
        $code = str_repeat("\n", 999 + $this->number) . 'for ($n = 30000; $n > 0; $n--);';
        if (!is_file("$name.php")) file_put_contents("$name.php", "<?php $code");
        $this->number % 2 == 0 ? $this->even($name, $code) : $this->odd($name, $code);
    }

    function f_g() { for ($n = 900000; $n > 0; $n--); }
    function f() { if (pcntl_fork() == 0) { $this->f_g(); posix_kill(getmypid(), 9); } pcntl_wait($status); }

    function b_c() { for ($n = 50000; $n > 0; $n--); }
    function b() {
        $this->fiber ??= new \Fiber(function () { while (true) { $this->b_c(); \Fiber::suspend(); } });
        $this->fiber->isStarted() ? $this->fiber->resume() : $this->fiber->start();
    }

    function w_x() { usleep(2000); }
    function w_y() { for ($n = 300000; $n > 0; $n--); }
    function w() { $this->w_y(); $this->w_x(); }

    function p_q($text) { return preg_match('/(a|b)*c$/', $text); }
    function p() { $this->p_q(str_repeat('ab', 300) . 'cd'); }

    function a_b() { return str_repeat('x', 5000000); }
    function a() { $this->a_b(); }
}

function used() {
    $seconds = fn($it) => $it['ru_utime.tv_sec'] + $it['ru_stime.tv_sec'] + ($it['ru_utime.tv_usec'] + $it['ru_stime.tv_usec']) / 1e6;
    return $seconds(getrusage()) + $seconds(getrusage(1));
}

function main($scene, $seconds) {
    $work = new Work();
    echo "ready\n";
    stream_get_contents(STDIN);
    for ($finish = used() + $seconds; used() < $finish;) is_numeric($scene) ? $work->r((int) $scene) : $work->$scene();
}

main($argv[1], $argv[2] / 1000);
