"""The rules of mail. Functions that change anything expect the caller's write transaction.

model       what a message and an agent are     lanes        when a message is due
agents      mailboxes and groups                 addressing   what `--to` and `--me` mean
sessions    which agent a host session is        post         storing a message
claims      taking, confirming, putting back     endings      replies, acks and outcomes
settle      lapses, expiry and deaths            due          what may wake an agent, and the budget
"""
