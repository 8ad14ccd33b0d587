"""Tables, messages and progress on a terminal. Users' text goes in as `Text`, never as markup."""
