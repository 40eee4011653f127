# A program whose call graph is known: `a_b_c` is called only by `a_b`, and `main` calls those with one
# letter. It says "ready", waits for standard input to end, and spends ARGV[1] ms of CPU on the scene ARGV[0].

module Graph
  module Mixin
    def m_n(n) = Work.m_n_o(n)
  end

  class Work
    include Mixin
    # A class's name need not be its first instance variable.
    Late = Class.new do
      @table = "Wrong".freeze
      def l_k(n) = (n.to_s =~ /7/) ? n * n : n
    end

    def self.m_n_o(n) = n * 31 + 7
    def m(n) = m_n(n)
    def l(n) = Late.new.l_k(n)
    def c_d_e(n) = n % 7
    define_method(:c_d) { |n| c_d_e(n) }
    def c(n) = [n, 2, 3].each_with_index.map { |it, _| c_d(it) }.sort_by { |it| -it }
    def t_u(n) = (raise ArgumentError if n % 16 == 0)
    def t_v = 1

    def t(n)
      t_u(n)
    rescue ArgumentError
      t_v
    end

    def g_h(n) = Array.new(8) { "text #{n}" }
    def g(n) = g_h(n)
    def mixed = 500.times { |n| m(n); l(n); c(n); t(n); g(n) }

    def s_sixty(n, sum = 0) = (sum = (sum + (n -= 1)) % 1001 while n > 0)
    def s_thirty(n, sum = 0) = (sum = (sum + (n -= 1)) % 1001 while n > 0)
    def s_ten(n, sum = 0) = (sum = (sum + (n -= 1)) % 1001 while n > 0)

    # Rounds of one length could keep step with the samples.
    def s(size = 8000 + rand(16_000))
      s_sixty(6 * size)
      s_thirty(3 * size)
      s_ten(size)
    end

    def r_s(n = 300_000) = (n -= 1 while n > 0)
    def r(depth) = depth == 0 ? r_s : [1].each { r(depth - 1) }

    def even(copy, name) = copy.send(name)
    def odd(copy, name) = copy.send(name)

    # Each copy has a name, a file and a line of its own, and is freed soon after.
    def replace
      @number = (@number || 0) % 8000 + 1
      name = "copy#{1000 + @number}"
      copy = Class.new
      copy.class_eval("def #{name}(n = 9000) = (n -= 1 while n > 0)", "#{name}.rb", 1000 + @number)
      @number.even? ? even(copy.new, name) : odd(copy.new, name)
      GC.start(full_mark: false) if @number % 2 == 0
    end

    def f_g(n = 200_000) = (n -= 1 while n > 0)
    def f = Process.wait(fork { f_g; exit! })

    def b_c(n = 50_000) = (n -= 1 while n > 0)
    def b = (@fiber ||= Fiber.new { loop { b_c; Fiber.yield } }).resume

    def w_x = sleep(0.002)
    def w_y(n = 100_000) = (n -= 1 while n > 0)
    def w = (w_y; w_x)

    def h_i(n = 8_000_000) = (n -= 1 while n > 0)
    def h = Array.new(2) { Thread.new { 5.times { h_i } } }.each(&:join)

    # One thread holds a lock that another wants, while this one keeps the GVL busy.
    def k_h(lock) = (lock.synchronize { sleep 0.25 }; sleep 0.01)
    def k_w(lock) = (lock.synchronize {}; sleep 0.01)
    def k(lock = Mutex.new)
      holder = Thread.new { Thread.current.name = "holder"; 3.times { k_h(lock) } }
      Thread.new { k_w(lock) while holder.alive? }
      w_y while holder.alive?
    end

    def q(lock = Mutex.new) = Array.new(4) { Thread.new { lock.synchronize { h_i(50_000_000) } } }.each(&:join)

    def p = (require "pathname"; Pathname.new(__FILE__).open { w_y })

    def a_b = "x" * 1_000_000
    def a = a_b
  end
end

def used = Process.times.then { |it| it.utime + it.stime + it.cutime + it.cstime }

def main(scene, seconds)
  work = Graph::Work.new
  $stdout.sync = true
  puts "ready"
  $stdin.read
  finish = used + seconds
  (scene =~ /\d/ ? work.r(scene.to_i) : work.send(scene)) while used < finish
end

main(ARGV[0], ARGV[1].to_f / 1000)
