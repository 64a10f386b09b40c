#nullable enable
using UnityEngine;

namespace Tickmesh
{
    /// <summary>Owns a client, and spawns, moves and removes a child object for each entity.</summary>
    public sealed class TickmeshView : MonoBehaviour
    {
        [Tooltip("By entity kind. A kind without a prefab gets an empty object.")]
        public GameObject[] Prefabs = new GameObject[0];

        [Tooltip("How many of the game's units of length make one of Unity's.")]
        public float UnitsPerMetre = 1024;

        private Spawner<GameObject>? spawner;

        public Client? Client { get; private set; }

        public Client Connect(string token, ClientOptions? options = null)
        {
            OnDisable();
            spawner = new Spawner<GameObject>(Spawn, Place, item => Destroy(item));
            return Client = new Client(token, options);
        }

        private void Update()
        {
            if (Client != null && Client.Update()) spawner?.Show(Client.View);
        }

        // Unity calls this before a domain reload too.
        private void OnDisable()
        {
            spawner?.Show(default);
            Client?.Dispose();
            Client = null;
        }

        private GameObject Spawn(Drawn drawn)
        {
            int kind = drawn.State.Kind;
            var item = kind < Prefabs.Length && Prefabs[kind] != null ? Instantiate(Prefabs[kind]) : new GameObject();
            item.transform.SetParent(transform, false);
            return item;
        }

        // The game's ground is x and y, and Unity's is x and z.
        private void Place(GameObject item, Drawn drawn)
        {
            item.transform.localPosition = new Vector3((float)drawn.X, (float)drawn.Z, (float)drawn.Y) / UnitsPerMetre;
            item.transform.localRotation = Quaternion.Euler(0, 90 - (float)drawn.Angle * Mathf.Rad2Deg, 0);
        }
    }
}
