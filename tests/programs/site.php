<?php
// A page for FPM to serve: Markdown by Parsedown, in a template that Twig compiles for each request.

require 'Twig/autoload.php';
require 'Parsedown/Parsedown.php';

function page(string $markdown): string {
    $template = '{% for line in lines %}<li>{{ line|title|trim }}</li>{% endfor %}{{ body|raw }}';
    $twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['page' => $template]));
    return $twig->render('page', ['lines' => explode("\n", $markdown), 'body' => (new Parsedown())->text($markdown)]);
}

echo page(file_get_contents('text.md'));
