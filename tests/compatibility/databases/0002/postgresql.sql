






CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);



CREATE TABLE public.api_keys (
    name text NOT NULL,
    sha256 text NOT NULL,
    admin boolean NOT NULL,
    requests_per_minute bigint,
    tokens_per_minute bigint,
    max_in_flight bigint,
    created_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);



CREATE TABLE public.jobs (
    id text NOT NULL,
    tenant text NOT NULL,
    key_name text,
    batch_id text,
    rank text,
    idempotency_key text,
    endpoint text NOT NULL,
    model text NOT NULL,
    lane text NOT NULL,
    status text NOT NULL,
    error_code text,
    error_status integer,
    content text NOT NULL,
    reply_to text,
    announce boolean NOT NULL,
    dispatch integer NOT NULL,
    confirmed boolean NOT NULL,
    attempts integer NOT NULL,
    crashes integer NOT NULL,
    worker text,
    fingerprint text,
    cancel_requested boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    day date NOT NULL,
    dispatched_at timestamp with time zone NOT NULL,
    deadline timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    prefill_ms double precision,
    choices integer NOT NULL,
    images integer NOT NULL,
    estimated_tokens bigint NOT NULL,
    prompt_tokens bigint,
    cached_tokens bigint,
    completion_tokens bigint,
    outcome_bytes bigint
);



CREATE TABLE public.past_attempts (
    job_id text NOT NULL,
    number integer NOT NULL,
    worker text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    ending text NOT NULL
);



CREATE VIEW public.attempt_log AS
 SELECT past_attempts.job_id AS id,
    past_attempts.number AS attempt,
    past_attempts.worker,
    past_attempts.started_at,
    past_attempts.ended_at,
    past_attempts.ending
   FROM public.past_attempts
UNION ALL
 SELECT jobs.id,
    jobs.attempts AS attempt,
    jobs.worker,
    jobs.started_at,
    jobs.finished_at AS ended_at,
    jobs.status AS ending
   FROM public.jobs
  WHERE (jobs.worker IS NOT NULL);



CREATE TABLE public.batch_lines (
    batch_id text NOT NULL,
    number integer NOT NULL,
    custom_id text NOT NULL,
    start bigint NOT NULL,
    size bigint NOT NULL,
    job_id text,
    refusal text
);



CREATE TABLE public.batches (
    id text NOT NULL,
    tenant text NOT NULL,
    key_name text,
    endpoint text NOT NULL,
    input_file_id text NOT NULL,
    completion_window text NOT NULL,
    output_lifetime integer,
    metadata text NOT NULL,
    stage text NOT NULL,
    cursor integer NOT NULL,
    checked_bytes bigint NOT NULL,
    lines integer NOT NULL,
    refused integer NOT NULL,
    failures integer NOT NULL,
    models text NOT NULL,
    ending text,
    errors text NOT NULL,
    totals text,
    output_file_id text,
    error_file_id text,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    in_progress_at timestamp with time zone,
    cancelling_at timestamp with time zone,
    finalizing_at timestamp with time zone,
    ended_at timestamp with time zone
);



CREATE TABLE public.checkpoints (
    job_id text NOT NULL,
    attempt integer NOT NULL,
    "position" integer NOT NULL,
    deltas text NOT NULL
);



CREATE TABLE public.job_contents (
    job_id text NOT NULL,
    prompt text,
    answer text,
    request text NOT NULL,
    metadata text NOT NULL,
    options text NOT NULL,
    outcome text
);



CREATE VIEW public.conversations AS
 SELECT jobs.id,
    jobs.created_at,
    jobs.model,
    jobs.key_name,
    job_contents.prompt,
    job_contents.answer
   FROM (public.jobs
     JOIN public.job_contents ON ((job_contents.job_id = jobs.id)))
  WHERE (jobs.content = 'kept'::text);



CREATE TABLE public.file_chunks (
    file_id text NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL
);



CREATE TABLE public.files (
    id text NOT NULL,
    tenant text NOT NULL,
    filename text NOT NULL,
    purpose text NOT NULL,
    size bigint NOT NULL,
    visible boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone
);



CREATE TABLE public.images (
    sha256 text NOT NULL,
    data bytea NOT NULL
);



CREATE TABLE public.job_images (
    job_id text NOT NULL,
    sha256 text NOT NULL
);



CREATE TABLE public.job_labels (
    job_id text NOT NULL,
    label text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp with time zone NOT NULL
);



CREATE VIEW public.request_log AS
 SELECT jobs.id,
    jobs.created_at,
    jobs.endpoint,
    jobs.model,
    jobs.key_name,
    jobs.batch_id,
    jobs.status,
    jobs.error_code,
    jobs.worker,
    jobs.attempts,
    jobs.images,
    jobs.prompt_tokens,
    jobs.cached_tokens,
    jobs.completion_tokens,
    (round((EXTRACT(epoch FROM (jobs.started_at - jobs.created_at)) * (1000)::numeric)))::double precision AS queue_ms,
    ((round((EXTRACT(epoch FROM (jobs.started_at - jobs.created_at)) * (1000)::numeric)))::double precision + round(jobs.prefill_ms)) AS first_token_ms,
    (round((EXTRACT(epoch FROM (jobs.finished_at - jobs.created_at)) * (1000)::numeric)))::double precision AS total_ms,
    jobs.day,
    jobs.finished_at
   FROM public.jobs;



CREATE TABLE public.tasks (
    kind text NOT NULL,
    subject text NOT NULL,
    tenant text NOT NULL,
    due_at timestamp with time zone NOT NULL,
    leased boolean NOT NULL,
    lease bigint NOT NULL
);



CREATE VIEW public.usage_daily AS
 SELECT jobs.day,
    jobs.model,
    jobs.key_name,
    count(*) AS requests,
    (sum(jobs.prompt_tokens))::bigint AS prompt_tokens,
    (sum(jobs.cached_tokens))::bigint AS cached_tokens,
    (sum(jobs.completion_tokens))::bigint AS completion_tokens
   FROM public.jobs
  WHERE (jobs.completion_tokens IS NOT NULL)
  GROUP BY jobs.day, jobs.model, jobs.key_name;



CREATE TABLE public.webhook_deliveries (
    id text NOT NULL,
    endpoint_id text NOT NULL,
    event text NOT NULL,
    failures integer NOT NULL
);



CREATE TABLE public.webhook_endpoints (
    id text NOT NULL,
    tenant text NOT NULL,
    settings text NOT NULL,
    secret text NOT NULL,
    old_secret text,
    old_secret_until timestamp with time zone,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL
);



CREATE TABLE public.workers (
    id text NOT NULL,
    model text NOT NULL,
    source text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    device text NOT NULL,
    task text NOT NULL,
    accepts_images boolean NOT NULL,
    context_length integer NOT NULL,
    slots integer NOT NULL,
    kv_total bigint NOT NULL,
    state text NOT NULL,
    running integer NOT NULL,
    kv_used bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    last_seen timestamp with time zone NOT NULL
);



CREATE VIEW public.worker_status AS
 SELECT workers.id AS worker,
    workers.model,
    workers.host,
    workers.pid,
    workers.device,
        CASE
            WHEN ((workers.state = 'stopped'::text) OR (workers.last_seen > (statement_timestamp() - '00:00:15'::interval))) THEN workers.state
            ELSE 'lost'::text
        END AS state,
    workers.running,
    workers.slots,
    workers.kv_used,
    workers.kv_total,
    workers.started_at,
    workers.last_seen
   FROM public.workers;



INSERT INTO public.alembic_version VALUES ('0002');



INSERT INTO public.api_keys VALUES ('admin', '1ec7dfded5ffb442618ddddca005472466ed1685bcac98d24ee164a623ce7de6', true, NULL, NULL, NULL, '2026-12-29 03:38:45.236107+00', NULL);






INSERT INTO public.batches VALUES ('batch_663bd88d49bcbd2a9056eb080e86c00f3c3a6', 'key:admin', 'admin', '/v1/chat/completions', 'file-663bd88d43868a37e09479c199c73ffd0ab60', '24h', NULL, '{}', 'ended', 2, 483, 2, 1, 0, '["HuggingFaceTB/SmolVLM-256M-Instruct"]', 'completed', '[]', '{"completed":1,"failed":1,"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4}}', 'file-663bd88df2ba37c13367f84e468404a12d0d2', 'file-663bd88df2bbfa2ba294187c1d93f727be742', '2026-12-29 03:39:15.870638+00', '2026-12-30 03:39:15.870638+00', '2026-12-29 03:39:15.98849+00', NULL, '2026-12-29 03:39:16.561618+00', '2026-12-29 03:39:16.590885+00');



INSERT INTO public.checkpoints VALUES ('resp_663bd88cd0d7278eeca87b48584f290f04f60', 1, 0, '[[0,0,[38699]," Hello",null,null,null,"",[],null,""]]');
INSERT INTO public.checkpoints VALUES ('resp_663bd88cd0d7278eeca87b48584f290f04f60', 1, 1, '[[0,1,[28],",",null,null,null,"",[],null,""]]');
INSERT INTO public.checkpoints VALUES ('resp_663bd88cd0d7278eeca87b48584f290f04f60', 1, 2, '[[0,2,[49279],"",null,null,["stop",null],"",[],null,""]]');



INSERT INTO public.file_chunks VALUES ('file-663bd88d43868a37e09479c199c73ffd0ab60', 0, '\x7b22637573746f6d5f6964223a2022676f6f64222c20226d6574686f64223a2022504f5354222c202275726c223a20222f76312f636861742f636f6d706c6574696f6e73222c2022626f6479223a207b226d6f64656c223a202248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c202274656d7065726174757265223a20302c202269676e6f72655f656f73223a20747275652c20226d65737361676573223a205b7b22726f6c65223a202275736572222c2022636f6e74656e74223a202248656c6c6f227d5d2c20226d61785f746f6b656e73223a20347d7d0a7b22637573746f6d5f6964223a2022626164222c20226d6574686f64223a2022504f5354222c202275726c223a20222f76312f636861742f636f6d706c6574696f6e73222c2022626f6479223a207b226d6f64656c223a202248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c202274656d7065726174757265223a20302c202269676e6f72655f656f73223a20747275652c20226d65737361676573223a205b7b22726f6c65223a202275736572222c2022636f6e74656e74223a202248656c6c6f227d5d2c20226d61785f746f6b656e73223a20342c2022746f705f70223a20377d7d0a');
INSERT INTO public.file_chunks VALUES ('file-663bd88df2ba37c13367f84e468404a12d0d2', 0, '\x7b226964223a2262617463685f7265715f363633626438386434396263626432613930353665623038306538366330306633633361362d31222c22637573746f6d5f6964223a22676f6f64222c22726573706f6e7365223a7b227374617475735f636f6465223a3230302c22726571756573745f6964223a2263686174636d706c2d36363362643838643632633830333965326539303837353134303436356539363236396463222c22626f6479223a7b226964223a2263686174636d706c2d36363362643838643632633830333965326539303837353134303436356539363236396463222c226f626a656374223a22636861742e636f6d706c6574696f6e222c2263726561746564223a313739383531353535352c226d6f64656c223a2248756767696e674661636554422f536d6f6c564c4d2d3235364d2d496e737472756374222c2263686f69636573223a5b7b22696e646578223a302c226d657373616765223a7b22726f6c65223a22617373697374616e74222c22636f6e74656e74223a222048656c6c6f222c227265667573616c223a6e756c6c7d2c226c6f6770726f6273223a6e756c6c2c2266696e6973685f726561736f6e223a226c656e677468227d5d2c227573616765223a7b2270726f6d70745f746f6b656e73223a392c22636f6d706c6574696f6e5f746f6b656e73223a342c22746f74616c5f746f6b656e73223a31332c2270726f6d70745f746f6b656e735f64657461696c73223a7b226361636865645f746f6b656e73223a387d7d2c226d65746164617461223a7b7d7d7d2c226572726f72223a6e756c6c7d0a');
INSERT INTO public.file_chunks VALUES ('file-663bd88df2bbfa2ba294187c1d93f727be742', 0, '\x7b226964223a2262617463685f7265715f363633626438386434396263626432613930353665623038306538366330306633633361362d32222c22637573746f6d5f6964223a22626164222c22726573706f6e7365223a7b227374617475735f636f6465223a3430302c22726571756573745f6964223a6e756c6c2c22626f6479223a7b226572726f72223a7b226d657373616765223a2260746f705f706020697320696e76616c69643a20496e7075742073686f756c64206265206c657373207468616e206f7220657175616c20746f20312e222c2274797065223a22696e76616c69645f726571756573745f6572726f72222c22706172616d223a22746f705f70222c22636f6465223a22696e76616c69645f76616c7565227d7d7d2c226572726f72223a6e756c6c7d0a');



INSERT INTO public.files VALUES ('file-663bd88d43868a37e09479c199c73ffd0ab60', 'key:admin', '"requests.jsonl"', 'batch', 483, true, '2026-12-29 03:39:15.853597+00', NULL);
INSERT INTO public.files VALUES ('file-663bd88df2ba37c13367f84e468404a12d0d2', 'key:admin', '"batch_663bd88d49bcbd2a9056eb080e86c00f3c3a6_output.jsonl"', 'batch_output', 597, true, '2026-12-29 03:39:16.592827+00', NULL);
INSERT INTO public.files VALUES ('file-663bd88df2bbfa2ba294187c1d93f727be742', 'key:admin', '"batch_663bd88d49bcbd2a9056eb080e86c00f3c3a6_error.jsonl"', 'batch_output', 301, true, '2026-12-29 03:39:16.594749+00', NULL);



INSERT INTO public.images VALUES ('796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01', '\x89504e470d0a1a0a0000000d49484452000002000000020008020000007b1a43ad0000073449444154789cedd7c1090341100431afb9fc531e07618e59282982fe157d66e60340cf777b00003b0400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a29eed01b73b677b01f08799ed0517f30000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a2040020ead91e70bb99ed0500eff00000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a20400204a0000a2040020ea0760790aff69b6ac070000000049454e44ae426082');



INSERT INTO public.job_contents VALUES ('embd-663bd87886f4397920ddd18a57462be3ab265', 'A cat.', '', '{"prompts":[{"type":"text","text":"A cat.","images":[]}],"sampling":{"n":1,"max_tokens":0,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"embed","dimensions":4}', '{}', '{"encoding_format":"base64"}', '{"status":"completed","choices":[{"text":"","token_ids":[],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"J2Ihv6ewUL5QFeg+3KcYPw==","label":""}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":0},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('chatcmpl-663bd886c8c69e3d1a59dfcc34b77234552e8', 'user: [image] What is this? � Größe 😀', ' The answer is

 The answer is', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":[{"sha256":"796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01","detail":"low"},"What is this? \u0000 Größe 😀"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":2,"max_tokens":3,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":0,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{"topic":"shapes"}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.286858081817627],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""},{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868595123291016],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":87,"cached_tokens":0,"completion_tokens":6},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('chatcmpl-663bd88b6f64dc0f4e79b132ee978aef4a24e', 'user: Ring.', 'ring({})', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Ring."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":{"tools":[{"name":"ring","description":"","parameters":"{\"type\":\"object\",\"additionalProperties\":false}","strict":false}],"allowed":["ring"],"required":true,"parallel":false},"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":60,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":"","token_ids":[44,19324,79,4350,46,198,39428,1245,1799,476,2277,1002,476,24370,1799,4548,109,198,9617,19324,79,4350,46,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[{"id":"call_73a1902d58695eacd16b7df8","name":"ring","arguments":"{}"}],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":103,"cached_tokens":3,"completion_tokens":24},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('cmpl-663bd88c21f4dcf413c22e202d2f91fa3faea', 'Once

Twice', 'assicid

ya', '{"prompts":[{"type":"text","text":"Once","images":[]},{"type":"text","text":"Twice","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":1,"show_control_tokens":false},"stream":false,"version":1,"constraint":{"type":"regex","pattern":"[a-z]+","param":"regex"},"echo":{"text":true,"scores_from":0},"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":"assicid","token_ids":[25478,311],"logprobs":[{"chosen":["YXNzaWM=",-25.053361892700195],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",0.0]],"text_offset":4,"token_ids":[25478,49189]},{"chosen":["aWQ=",-5.488744735717773],"top":[["Cg==",-2.6010477542877197]],"text_offset":9,"token_ids":[311,198]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"Once","logprobs":[{"chosen":["T25jZQ==",null],"top":[],"text_offset":0,"token_ids":[6403]}]},"reasoning_tokens":0,"vector":"","label":""},{"text":"ya","token_ids":[105,81],"logprobs":[{"chosen":["eQ==",-5.829134464263916],"top":[["IGFz",-0.8075222373008728]],"text_offset":5,"token_ids":[105,347]},{"chosen":["YQ==",-6.218016147613525],"top":[["IGFuZA==",-2.2765660285949707]],"text_offset":6,"token_ids":[81,284]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":2,"cached_tokens":0,"text":"Twice","logprobs":[{"chosen":["VHc=",null],"top":[],"text_offset":0,"token_ids":[21476]},{"chosen":["aWNl",-26.587013244628906],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",-7.867782187531702e-6]],"text_offset":2,"token_ids":[569,49189]}]},"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":4},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('gen-663bd88c60250ddef83ca00f9894c8d67031d', 'Once', '', '{"prompts":[{"type":"text","text":"Once","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":{"text":false,"scores_from":null},"task":"generate","dimensions":null}', '{}', '{"is_list":false,"spell":false}', '{"status":"completed","choices":[{"text":"","token_ids":[49189,49153],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"","logprobs":[]},"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":1,"cached_tokens":0,"completion_tokens":2},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('resp_663bd88c8777a8440ac91754527aa31514c4b', 'user: Hello', ' Hello,', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"store":true,"temperature":1,"top_p":1,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}', '{"status":"completed","choices":[{"text":" Hello,","token_ids":[38699,28,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":9,"cached_tokens":3,"completion_tokens":3},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('resp_663bd88cd0d7278eeca87b48584f290f04f60', 'user: Hello
assistant:  Hello,
user: And?', ' Hello,', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" Hello,"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"user","parts":["And?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":true,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"store":true,"temperature":1,"top_p":1,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":"resp_663bd88c8777a8440ac91754527aa31514c4b","background":true,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}', '{"status":"completed","choices":[{"text":" Hello,","token_ids":[38699,28,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":23,"cached_tokens":9,"completion_tokens":3},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('cmpl-663bd88e176b0c21a7a18a29789e84be9d2ed', 'Hello', NULL, '{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', NULL);
INSERT INTO public.job_contents VALUES ('chatcmpl-663bd88d62c8039e2e90875140465e96269dc', 'user: Hello', ' Hello', '{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279,2,1],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"error":null,"version":1}');
INSERT INTO public.job_contents VALUES ('cmpl-663bd88e0f82592434b8d9c2a1bce55b27a48', 'Hello', '', '{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}', '{}', '{"include_usage":false}', '{"status":"cancelled","choices":[],"usage":{"prompt_tokens":0,"cached_tokens":0,"completion_tokens":0},"error":{"status":400,"code":"cancelled","message":"The request was cancelled.","param":null},"version":1}');



INSERT INTO public.job_images VALUES ('chatcmpl-663bd886c8c69e3d1a59dfcc34b77234552e8', '796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01');



INSERT INTO public.job_labels VALUES ('chatcmpl-663bd886c8c69e3d1a59dfcc34b77234552e8', '47b6dafb618c667ead4cf5814fb71d770e0925acabb6bfcb0f8136f8602c6ce8', 'key:admin', '2026-12-29 03:39:09.057921+00');



INSERT INTO public.jobs VALUES ('embd-663bd87886f4397920ddd18a57462be3ab265', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/embeddings', 'HuggingFaceTB/SmolLM2-135M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-5c3f9b56', false, 1, false, 1, 0, 'vm-18726-45cc', '52672a7d0872014d', false, '2026-12-29 03:38:54.112925+00', '2026-12-29', '2026-12-29 03:38:54.112925+00', '2126-12-05 03:38:54.112925+00', '2026-12-29 03:38:54.133036+00', '2026-12-29 03:38:54.238273+00', 95.95975000002, 1, 0, 0, 3, 0, 0, 304);
INSERT INTO public.jobs VALUES ('chatcmpl-663bd886c8c69e3d1a59dfcc34b77234552e8', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:09.057921+00', '2026-12-29', '2026-12-29 03:39:09.057921+00', '2126-12-05 03:39:09.057921+00', '2026-12-29 03:39:09.082669+00', '2026-12-29 03:39:13.7304+00', 4512.168683999789, 2, 1, 0, 87, 0, 6, 1011);
INSERT INTO public.jobs VALUES ('chatcmpl-663bd88b420e1e531081b5cbc9effdd333676', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'purged', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:13.741847+00', '2026-12-29', '2026-12-29 03:39:13.741847+00', '2126-12-05 03:39:13.741847+00', '2026-12-29 03:39:13.746602+00', '2026-12-29 03:39:13.917492+00', 166.9399649999832, 1, 0, 0, 12, 3, 1, 288);
INSERT INTO public.jobs VALUES ('chatcmpl-663bd88b6f64dc0f4e79b132ee978aef4a24e', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:13.935356+00', '2026-12-29', '2026-12-29 03:39:13.935356+00', '2126-12-05 03:39:13.935356+00', '2026-12-29 03:39:13.939573+00', '2026-12-29 03:39:14.649503+00', 576.3995580000483, 1, 0, 0, 103, 3, 24, 461);
INSERT INTO public.jobs VALUES ('cmpl-663bd88c21f4dcf413c22e202d2f91fa3faea', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:14.658359+00', '2026-12-29', '2026-12-29 03:39:14.658359+00', '2126-12-05 03:39:14.658359+00', '2026-12-29 03:39:14.662371+00', '2026-12-29 03:39:14.891931+00', 139.01443700024174, 2, 0, 0, 3, 0, 4, 1348);
INSERT INTO public.jobs VALUES ('gen-663bd88c60250ddef83ca00f9894c8d67031d', 'key:admin', 'admin', NULL, NULL, NULL, '/generate', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:14.912672+00', '2026-12-29', '2026-12-29 03:39:14.912672+00', '2126-12-05 03:39:14.912672+00', '2026-12-29 03:39:14.915981+00', '2026-12-29 03:39:15.066327+00', 73.75997500002995, 1, 0, 0, 1, 0, 2, 347);
INSERT INTO public.jobs VALUES ('resp_663bd88c8777a8440ac91754527aa31514c4b', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/responses', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', 'gateway-vm-15003bcd', false, 1, false, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:15.073605+00', '2026-12-29', '2026-12-29 03:39:15.073605+00', '2126-12-05 03:39:15.073605+00', '2026-12-29 03:39:15.077613+00', '2026-12-29 03:39:15.364926+00', 145.21379500001785, 1, 0, 0, 9, 3, 3, 301);
INSERT INTO public.jobs VALUES ('resp_663bd88cd0d7278eeca87b48584f290f04f60', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/responses', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'interactive', 'completed', NULL, NULL, 'kept', NULL, false, 1, true, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:15.382295+00', '2026-12-29', '2026-12-29 03:39:15.382295+00', '2126-12-05 03:39:15.382295+00', '2026-12-29 03:39:15.391515+00', '2026-12-29 03:39:15.788357+00', 242.0365929997388, 1, 0, 0, 23, 9, 3, 302);
INSERT INTO public.jobs VALUES ('chatcmpl-663bd88d62c8039e2e90875140465e96269dc', 'key:admin', 'admin', 'batch_663bd88d49bcbd2a9056eb080e86c00f3c3a6', 'z000000001', NULL, '/v1/chat/completions', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'batch', 'completed', NULL, NULL, 'kept', NULL, false, 1, true, 1, 0, 'vm-18749-fbbd', '0344c4a5d549231c', false, '2026-12-29 03:39:15.974813+00', '2026-12-29', '2026-12-29 03:39:16.172094+00', '2026-12-30 03:39:15.875184+00', '2026-12-29 03:39:16.175768+00', '2026-12-29 03:39:16.439459+00', 69.86493900012647, 1, 0, 0, 9, 8, 4, 303);
INSERT INTO public.jobs VALUES ('cmpl-663bd88e0f82592434b8d9c2a1bce55b27a48', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/completions', 'later', 'interactive', 'cancelled', 'cancelled', 400, 'kept', NULL, true, 1, true, 0, 0, NULL, NULL, true, '2026-12-29 03:39:16.680041+00', '2026-12-29', '2026-12-29 03:39:16.680041+00', '2126-12-05 03:39:16.680041+00', NULL, '2026-12-29 03:39:16.692707+00', NULL, 1, 0, 0, 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES ('cmpl-663bd88e176b0c21a7a18a29789e84be9d2ed', 'key:admin', 'admin', NULL, NULL, NULL, '/v1/completions', 'later', 'interactive', 'queued', NULL, NULL, 'kept', NULL, true, 1, true, 0, 0, NULL, NULL, false, '2026-12-29 03:39:16.712517+00', '2026-12-29', '2026-12-29 03:39:16.712517+00', '2126-12-05 03:39:16.712517+00', NULL, NULL, NULL, 1, 0, 0, NULL, NULL, NULL, NULL);






INSERT INTO public.tasks VALUES ('retention', '', '', '2026-12-29 03:40:09.030377+00', false, 2);
INSERT INTO public.tasks VALUES ('announcements', '', '', '2026-12-29 03:39:17.351351+00', false, 9);






INSERT INTO public.webhook_endpoints VALUES ('whe_663bd88e1bf061dff0bac6cdb75de5250c39d', 'key:admin', '{"name":"mine","url":"http://127.0.0.1:34627/hook","event_types":["batch.expired"]}', 'whsec_StiXuzYpgzjFDcszotrMJbhlNL7xywXL/pMSShV7+Qw=', NULL, NULL, '2026-12-29 03:39:16.730003+00', '2026-12-29 03:39:16.730003+00');



INSERT INTO public.workers VALUES ('gone', 'later', 's', 'host', 1, 'cpu', 'generate', false, 64, 4, 64, 'stopped', 0, 0, '2026-12-29 03:39:16.667854+00', '2026-12-29 03:39:16.667854+00');
INSERT INTO public.workers VALUES ('vm-18749-fbbd', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'vm', 18749, 'cpu', 'generate', true, 8192, 16, 11650, 'stopped', 0, 0, '2026-12-29 03:39:08.708649+00', '2026-12-29 03:39:17.051618+00');



ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);



ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT pk_api_keys PRIMARY KEY (name);



ALTER TABLE ONLY public.batch_lines
    ADD CONSTRAINT pk_batch_lines PRIMARY KEY (batch_id, number);



ALTER TABLE ONLY public.batches
    ADD CONSTRAINT pk_batches PRIMARY KEY (id);



ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT pk_checkpoints PRIMARY KEY (job_id, attempt, "position");



ALTER TABLE ONLY public.file_chunks
    ADD CONSTRAINT pk_file_chunks PRIMARY KEY (file_id, start);



ALTER TABLE ONLY public.files
    ADD CONSTRAINT pk_files PRIMARY KEY (id);



ALTER TABLE ONLY public.images
    ADD CONSTRAINT pk_images PRIMARY KEY (sha256);



ALTER TABLE ONLY public.job_contents
    ADD CONSTRAINT pk_job_contents PRIMARY KEY (job_id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT pk_job_images PRIMARY KEY (job_id, sha256);



ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT pk_job_labels PRIMARY KEY (job_id, label);



ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);



ALTER TABLE ONLY public.past_attempts
    ADD CONSTRAINT pk_past_attempts PRIMARY KEY (job_id, number);



ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT pk_tasks PRIMARY KEY (kind, subject);



ALTER TABLE ONLY public.webhook_deliveries
    ADD CONSTRAINT pk_webhook_deliveries PRIMARY KEY (id);



ALTER TABLE ONLY public.webhook_endpoints
    ADD CONSTRAINT pk_webhook_endpoints PRIMARY KEY (id);



ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);



CREATE UNIQUE INDEX ix_batch_lines_custom_id ON public.batch_lines USING btree (batch_id, custom_id);



CREATE INDEX ix_batches_error_file_id ON public.batches USING btree (error_file_id);



CREATE INDEX ix_batches_of_tenant ON public.batches USING btree (tenant, created_at);



CREATE INDEX ix_batches_output_file_id ON public.batches USING btree (output_file_id);



CREATE INDEX ix_batches_stage ON public.batches USING btree (stage);



CREATE INDEX ix_files_created_at ON public.files USING btree (created_at);



CREATE INDEX ix_files_expires_at ON public.files USING btree (expires_at);



CREATE INDEX ix_files_of_tenant ON public.files USING btree (tenant, created_at);



CREATE INDEX ix_job_images_sha256 ON public.job_images USING btree (sha256);



CREATE INDEX ix_job_labels_label ON public.job_labels USING btree (label, created_at, tenant);



CREATE INDEX ix_jobs_active ON public.jobs USING btree (worker) WHERE ((finished_at IS NULL) AND (dispatch > 0));



CREATE INDEX ix_jobs_created_at ON public.jobs USING btree (created_at);



CREATE INDEX ix_jobs_ended ON public.jobs USING btree (finished_at) WHERE (completion_tokens IS NOT NULL);



CREATE INDEX ix_jobs_held ON public.jobs USING btree (batch_id, model, tenant, rank, created_at) WHERE ((finished_at IS NULL) AND (dispatch = 0));



CREATE UNIQUE INDEX ix_jobs_idempotency_key ON public.jobs USING btree (tenant, idempotency_key) WHERE (idempotency_key IS NOT NULL);



CREATE INDEX ix_jobs_kept ON public.jobs USING btree (created_at) WHERE (content = 'kept'::text);



CREATE INDEX ix_jobs_lines ON public.jobs USING btree (batch_id, created_at) WHERE (lane = 'batch'::text);



CREATE INDEX ix_jobs_listed ON public.jobs USING btree (created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_of_batch ON public.jobs USING btree (batch_id, status) WHERE (batch_id IS NOT NULL);



CREATE INDEX ix_jobs_of_model ON public.jobs USING btree (model, created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_of_tenant ON public.jobs USING btree (tenant, created_at) WHERE (lane <> 'batch'::text);



CREATE INDEX ix_jobs_spent ON public.jobs USING btree (key_name, finished_at) WHERE ((key_name IS NOT NULL) AND (finished_at IS NOT NULL) AND (rank IS NULL));



CREATE INDEX ix_jobs_transient ON public.jobs USING btree (finished_at) WHERE ((content = 'transient'::text) AND (batch_id IS NULL));



CREATE INDEX ix_jobs_unannounced ON public.jobs USING btree (finished_at) WHERE ((announce = true) AND (finished_at IS NOT NULL));



CREATE INDEX ix_jobs_unsuccessful ON public.jobs USING btree (created_at, status) WHERE (error_code IS NOT NULL);



CREATE INDEX ix_jobs_usage ON public.jobs USING btree (day, model, key_name, prompt_tokens, cached_tokens, completion_tokens) WHERE (completion_tokens IS NOT NULL);



CREATE INDEX ix_tasks_due_at ON public.tasks USING btree (kind, due_at);



CREATE INDEX ix_webhook_endpoints_of_tenant ON public.webhook_endpoints USING btree (tenant, created_at);



ALTER TABLE ONLY public.batch_lines
    ADD CONSTRAINT fk_batch_lines_batch_id FOREIGN KEY (batch_id) REFERENCES public.batches(id);



ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT fk_checkpoints_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.file_chunks
    ADD CONSTRAINT fk_file_chunks_file_id FOREIGN KEY (file_id) REFERENCES public.files(id);



ALTER TABLE ONLY public.job_contents
    ADD CONSTRAINT fk_job_contents_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT fk_job_images_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.job_images
    ADD CONSTRAINT fk_job_images_sha256 FOREIGN KEY (sha256) REFERENCES public.images(sha256);



ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT fk_job_labels_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);



ALTER TABLE ONLY public.past_attempts
    ADD CONSTRAINT fk_past_attempts_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);




